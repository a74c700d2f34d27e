#pragma once

#include <optional>

#include "base/function_ref.h"
#include "text/value.h"

namespace stagecoach {

/// The most values that are kept of one JSON text.
inline constexpr size_t kMostJsonValues = 1'000'000;

/// What becomes of the numbers and the nulls of a JSON text.
enum class JsonValues : std::uint8_t {
  /// As in Python: a whole number keeps every digit, and any other is a double.
  kAsPython,

  /// As runs that began under snapshot formats 1 and 2 read them: a member that is null is left out, and a whole number
  /// beyond 63 bits is a double.
  kLossy,
};

/// JSON as Python writes it: `NaN` and `Infinity` stand for null. Broken text is an `InputError` that starts with
/// `where`.
Value parse_value(std::string_view text, std::string_view where, JsonValues values = JsonValues::kAsPython);

/// The same, but a member of the whole that is not `wanted` takes no memory, and is left out.
Value parse_value(std::string_view text, std::string_view where, JsonValues values,
                  FunctionRef<bool(const std::string& key)> wanted);

/// The members of an object that `parse_value` has accepted, each as `kJsonText` on one line, to be passed on
/// unchanged.
Value members_as_written(std::string_view object);

/// An object without its members that are null. Those inside them stay.
Value without_nulls(const Value& object);

/// The arguments of Python's `json.dumps`.
struct JsonStyle {
  std::optional<std::string> indent{};
  std::string comma = ", ";
  std::string colon = ": ";
  bool ascii = false;
  bool sorted = false;
};

std::string to_json(const Value& value, const JsonStyle& style = {});

}  // namespace stagecoach
