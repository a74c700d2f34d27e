#pragma once

#include <optional>
#include <string_view>

#include "text/value.h"

namespace stagecoach {

/// The list or object that a table saved as the text of one cell: JSON, or what Python prints for a dict, a list, a
/// tuple, a set or a NumPy array. Nothing for any other text, such as a word in brackets.
std::optional<Value> value_in_cell(std::string_view cell);

/// The same, if that is a list.
std::optional<List> list_in_cell(std::string_view cell);

}  // namespace stagecoach
