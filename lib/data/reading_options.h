#pragma once

#include <map>

#include "base/argument.h"

namespace stagecoach {

// The values of the options that fill a `Reading`. Each throws an `InputError` that names its option.

/// ROLE=NAME,... for some roles that make one type of record.
void take_columns(Arg argument, std::map<std::string, std::string>& columns);

/// With plain newlines, and without the white space at its end.
std::string read_system_file(Arg argument);

}  // namespace stagecoach
