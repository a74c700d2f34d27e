#pragma once

#include <optional>

#include "base/function_ref.h"
#include "text/value.h"

namespace stagecoach {

/// The most values that are kept of one JSON text.
inline constexpr size_t kMostJsonValues = 1'000'000;

/// JSON as Python writes it: `NaN` and `Infinity` stand for null, and a whole number keeps every digit. Broken text
/// is an `InputError` that starts with `where`.
Value parse_value(std::string_view text, std::string_view where);

/// The same, but a member of the whole that is not `wanted` takes no memory, and is left out.
Value parse_value(std::string_view text, std::string_view where, FunctionRef<bool(const std::string& key)> wanted);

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
