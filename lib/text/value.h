#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/numbers.h"

namespace stagecoach {

class Value;
using List = std::vector<Value>;
/// In the order of insertion, which a template's JSON shows.
using Dict = std::vector<std::pair<Value, Value>>;

inline constexpr size_t kMostValueDepth = 128;
inline constexpr size_t kMostValueBytes = 128 * kMiB;
inline constexpr size_t kMostDictKeys = 1024;

/// What only a template's interpreter can look into: a macro, a namespace, a loop or a function.
struct Handle {
  enum class Kind : std::uint8_t { kMacro, kNamespace, kLoop, kFunction, kMethod };
  Kind kind;
  size_t index;

  bool operator==(const Handle&) const = default;
};

/// A record's field or a template's variable, with Python's meanings. It never changes, so copies share their parts.
/// Making one beyond the limits above is an `InputError`.
class Value {
 public:
  /// What is not there, which Jinja tells from None.
  struct Undefined {};
  /// How a string or a list differs from the plain kind. `kJsonText` is JSON as it was spelt, such as a very long
  /// number, and is written so.
  enum class Flavour : std::uint8_t { kPlain, kSafeString, kJsonText, kTuple, kGenerator };

  Value() = default;
  Value(std::nullptr_t) : data_(nullptr) {}
  Value(bool flag) : data_(flag) {}
  Value(std::int64_t number) : data_(number) {}
  Value(size_t number) : data_(static_cast<std::int64_t>(number)) {}
  Value(double number) : data_(number) {}
  Value(Handle handle) : data_(handle) {}
  Value(std::string text, Flavour flavour = Flavour::kPlain);
  Value(std::string_view text) : Value(std::string(text)) {}
  Value(const char* text) : Value(std::string(text)) {}
  explicit Value(List items, Flavour flavour = Flavour::kPlain);
  explicit Value(Dict members);

  bool is_undefined() const { return std::holds_alternative<Undefined>(data_); }
  bool is_none() const { return std::holds_alternative<std::nullptr_t>(data_); }
  bool is_absent() const { return is_undefined() || is_none(); }
  bool is_bool() const { return std::holds_alternative<bool>(data_); }
  bool is_float() const { return std::holds_alternative<double>(data_); }
  /// As in Python, a bool is one too.
  bool is_integer() const { return is_bool() || std::holds_alternative<std::int64_t>(data_); }
  bool is_number() const { return is_integer() || is_float(); }
  bool is_string() const { return std::holds_alternative<Shared<std::string>>(data_); }
  bool is_list() const { return std::holds_alternative<Shared<List>>(data_); }
  bool is_dict() const { return std::holds_alternative<Shared<Dict>>(data_); }
  const Handle* handle() const { return std::get_if<Handle>(&data_); }
  Flavour flavour() const { return flavour_; }
  /// As JSON names it.
  std::string_view type_name() const;

  // Each throws an `InputError` if the value is of another type.
  std::int64_t integer() const;
  double number() const;
  const std::string& string() const;
  const List& list() const;
  const Dict& dict() const;

  /// Undefined unless it is a dict with that key.
  const Value& operator[](std::string_view key) const;
  /// A copy of a dict with that member set, or without it if `member` is undefined.
  Value with(std::string_view key, const Value& member) const;

  bool truthy() const;
  /// About what writing it out would take.
  size_t bytes() const { return bytes_; }
  bool operator==(const Value& other) const;

 private:
  template <typename Type>
  using Shared = std::shared_ptr<const Type>;

  void contain(const Value& part);
  [[noreturn]] void refuse(std::string_view wanted) const;

  std::variant<Undefined, std::nullptr_t, bool, std::int64_t, double, Handle, Shared<std::string>, Shared<List>,
               Shared<Dict>>
      data_;
  std::uint32_t bytes_ = 8;
  std::uint8_t depth_ = 0;
  Flavour flavour_ = Flavour::kPlain;
};

/// Replaces the member with that key, or adds one.
void set_member(Dict& members, const Value& key, Value member);

/// Throws an `InputError` if a value of that size would be beyond the limit.
void require_value_bytes(size_t bytes);

/// As Python's `str` and `repr` write it, but nothing for what is undefined.
std::string to_text(const Value& value);
std::string to_repr(const Value& value);

}  // namespace stagecoach
