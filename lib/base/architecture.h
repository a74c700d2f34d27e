#pragma once

#include <string_view>

namespace stagecoach {

#ifdef __aarch64__
inline constexpr bool kArm = true;
#else
inline constexpr bool kArm = false;
#endif

inline constexpr std::string_view kArchitecture = kArm ? "AArch64" : "x86-64";

}  // namespace stagecoach
