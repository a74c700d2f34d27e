#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/json.h"
#include "kernels/activation.h"

namespace stagecoach {

/// A model's config.json, or an object inside it. A key that is absent or null takes the given default;
/// one of the wrong type or range is an `InputError` that names it and the file. It remembers which keys were asked
/// for.
class Config {
 public:
  /// `origin` names the file or preset in messages.
  Config(std::string_view text, const std::string& origin);

  const std::string& origin() const { return origin_; }

  /// Present, even as null.
  bool mentions(const std::string& key) const;
  /// Present, and not null, false or empty.
  bool has(const std::string& key) const;

  /// A whole number from 1 to `most`.
  size_t size(const std::string& key, size_t fallback, size_t most = size_t{1} << 26) const;
  /// A count of heads, which share `width` equally.
  size_t heads(const std::string& key, size_t fallback, size_t width) const;
  std::optional<size_t> index(const std::string& key, size_t count) const;
  /// Not negative.
  double number(const std::string& key, double fallback) const;
  bool flag(const std::string& key, bool fallback) const;
  std::string text(const std::string& key, std::string_view fallback) const;
  bool lists(const std::string& key, std::string_view item) const;
  Activation activation(const std::string& key, std::string_view fallback) const;
  /// Empty if absent.
  Config object(const std::string& key) const;

  /// The items of a list as text, or a lone value as one item.
  std::vector<std::string> items(const std::string& key) const;
  /// Empty unless its value is an object.
  std::vector<std::string> keys_of(const std::string& key) const;
  bool is_text(const std::string& key) const;

  /// Counts `key` as used: it is known to change nothing here.
  void pass_over(const std::string& key) const { find(key); }
  /// The keys with a value that nothing has asked for. One inside an object is "object.key".
  std::vector<std::string> unread_keys() const;

  /// Says that `key` has a value that cannot be used, and why.
  [[noreturn]] void refuse(const std::string& key, std::string_view reason) const;

 private:
  const Json* find(const std::string& key) const;
  void list_unread() const;

  std::shared_ptr<const Json> json_;
  std::string origin_;
  /// What this object's keys start with in `unread_`, which it shares with the whole file.
  std::string prefix_;
  std::shared_ptr<std::set<std::string>> unread_ = std::make_shared<std::set<std::string>>();
};

}  // namespace stagecoach
