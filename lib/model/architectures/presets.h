#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Built-in byte-level shapes to start from.

namespace stagecoach {

std::vector<std::string> preset_names();

/// The text of its config.json, if `name` is a preset's.
std::optional<std::string> preset_config(std::string_view name);

}  // namespace stagecoach
