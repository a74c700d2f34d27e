#pragma once

#include <string_view>

namespace stagecoach {

std::string_view version();

}  // namespace stagecoach
