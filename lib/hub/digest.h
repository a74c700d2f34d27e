#pragma once

#include <string_view>

#include "base/file.h"

namespace stagecoach::hub {

/// Whether a file has the hash that its ETag is. The hub gives the SHA-256 of a large file, and git's SHA-1 of a small
/// one; some mirrors give the plain SHA-1. An ETag of any other form says nothing, and so matches.
bool matches_etag(const fs::path& path, std::string_view etag);

}  // namespace stagecoach::hub
