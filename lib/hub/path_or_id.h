#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/file.h"

namespace stagecoach {

/// A relative path can look just like OWNER/NAME, and must not be sent to the hub. This says why `id` is evidently a
/// path from one of the folders `starts`, if it is. One with a revision is not, nor one that the cache has.
std::optional<std::string> sign_of_path(const std::string& id, const std::vector<fs::path>& starts);

/// Throws an `InputError` if `id` is evidently a path from the current folder.
void require_no_path(const std::string& id);

}  // namespace stagecoach
