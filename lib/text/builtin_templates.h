#pragma once

#include <optional>
#include <string>
#include <vector>

namespace stagecoach {

std::vector<std::string> chat_template_names();

/// Its Jinja, which marks the targets. None of them writes tools.
std::optional<std::string> builtin_template(std::string_view name);

}  // namespace stagecoach
