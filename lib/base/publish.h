#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/draft.h"

// How every output gets its name: whole, durably, and at no cost to any file that we did not write.

namespace stagecoach {

/// In a published folder, lists the checksum and name of each file that we wrote there.
inline constexpr std::string_view kOwnFilesList = ".stagecoach-files";

/// What to do about something that already has an output's name.
enum class IfTaken : std::uint8_t { kReplace, kRefuse };

/// Afterwards `path` holds the old contents or the new, never a part, whenever the process is killed. A link is
/// followed, the old file's permissions are kept, and a device, a pipe or the process's own output is written in place.
void publish_file(const fs::path& path, std::string_view contents, IfTaken if_taken = IfTaken::kReplace);
/// The same for contents too large to hold. If `fill` throws, `path` is left as it was.
void publish_file(const fs::path& path, FunctionRef<void(File&)> fill, IfTaken if_taken = IfTaken::kReplace);

/// `fill` writes a draft folder, whose files go to `target` once all are whole, `key` last. A folder that is there
/// stays, with its permissions and its other files. Only files that an earlier call wrote, and that are unchanged, are
/// replaced or removed. Any other that has a new file's name is renamed; a message for each is returned.
std::vector<std::string> publish_folder(const fs::path& target, std::string_view key, IfTaken if_taken,
                                        FunctionRef<void(const fs::path& draft)> fill);

/// The last step of `publish_folder`, for a folder that keeps its own list of files. It replaces nothing.
std::vector<std::string> move_into_place(const Draft& draft, const fs::path& from, const fs::path& target,
                                         std::string_view key);

/// Whether `folder / name` is there, and is not as `publish_folder` wrote it.
bool is_foreign(const fs::path& folder, std::string_view name);

/// Lists these files of `folder` as ours, unless it has such a list already.
void adopt_files(const fs::path& folder, const std::vector<std::string>& names);

/// Removes a regular file inside `folder`, and then any folders between the two that are empty. It follows no link.
void remove_own_file(const fs::path& folder, const fs::path& name);

/// Makes a folder's entries durable.
void sync_folder(const fs::path& folder);

}  // namespace stagecoach
