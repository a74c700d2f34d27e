#pragma once

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "data/containers/record_reader.h"
#include "text/prompt_format.h"

namespace stagecoach {

/// Which of one file's columns plays which role, and which were never used. Names match in any letter case.
/// In a name that the user gives, a dot goes into an object or a list, and a bar comes before another name to try.
class Columns final : public FieldFilter {
 public:
  /// Those that mean something in a record, unless they are ignored.
  static std::vector<std::string_view> known_keys();
  /// The form in which names are compared.
  static std::string fold(std::string_view name);

  /// The keys of a record under which what `name` stands for may lie, folded.
  static std::vector<std::string> keys_for(std::string_view name);

  /// `reading` must outlive it. It wants `more_keys` as well as the known ones.
  explicit Columns(const Reading& reading, const std::vector<std::string>& more_keys = {});

  bool wants(std::string_view name) const override { return wanted_.contains(fold(name)); }

  void sees(const std::string& name) override;

  const PromptFormat& prompt_format() const { return prompt_format_; }
  /// Whether the user named a column for it.
  bool is_mapped(const std::string& role) const { return reading_->columns.contains(role); }
  /// Whether the user had to name columns, as they are not called by their roles. That says nothing of the other keys.
  bool are_renamed() const;
  /// The column that plays it: the one that the user named, or else its namesake, unless that has another role.
  std::string name_of(const std::string& role) const;
  /// Undefined if the record lacks it.
  Value find(const Record& record, std::string_view name) const;
  bool was_seen(std::string_view name) const;
  void use(std::string_view name);

  /// `format`, with the cells of the columns that it names, which then count as used.
  std::string fill(const PromptFormat& format, const Record& record);

  /// Whether any but "text" is more than a number, a name or an origin of its row.
  bool may_hold_answers(const Record& record) const;

  /// Each as a list in quotes, which may be empty.
  std::string all() const { return list(false); }
  std::string unused() const { return list(true); }

 private:
  std::string list(bool only_unused) const;

  const Reading* reading_;
  PromptFormat prompt_format_;
  std::set<std::string> named_;
  std::set<std::string> wanted_;
  std::set<std::string> seen_;
  std::set<std::string> used_;
  /// The nested names of `--prompt-format` that some record has had.
  std::set<std::string> found_inside_;
  /// As they are spelt, in the file's order.
  std::vector<std::string> spellings_;
};

/// Those that `generate --data` adds to each record.
inline constexpr std::array kGeneratedKeys{"output", "confidence", "finish_reason"};

inline bool is_generated(const Columns& columns) {
  return std::ranges::all_of(kGeneratedKeys, [&](const char* key) { return columns.was_seen(key); });
}

}  // namespace stagecoach
