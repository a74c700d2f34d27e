#pragma once

#include "base/file.h"

// Writing that survives a kill or a full disk at any moment.

namespace stagecoach {

/// Makes a folder's entries durable.
void sync_folder(const fs::path& folder);

/// Afterwards `path` holds the old contents or the new, never a part, whenever the process is killed.
/// A link is followed, and a device or pipe is written in place.
void write_atomically(const fs::path& path, std::string_view contents);
/// The same for contents too large to hold. If `fill` throws, `path` is left as it was.
void write_atomically(const fs::path& path, FunctionRef<void(File&)> fill);

/// The same for a folder: `fill` writes a new one beside it, which takes its place once it is whole.
void write_folder_atomically(const fs::path& target, FunctionRef<void(const fs::path&)> fill);

}  // namespace stagecoach
