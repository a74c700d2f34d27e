#pragma once

#include <optional>
#include <string_view>

#include "text/value.h"

namespace stagecoach {

/// The items of a list that a table saved as the text of one cell: JSON, or what Python prints for a list, a tuple, a
/// set or a NumPy array. Nothing for any other text, such as a word in brackets.
std::optional<List> list_in_cell(std::string_view cell);

}  // namespace stagecoach
