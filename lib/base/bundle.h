#pragma once

#include <filesystem>
#include <optional>

namespace stagecoach {

/// In the archive and the wheel: the folder with the libraries and the Open MPI that came with this program. None of
/// the paths that those were built with exists on the user's machine.
std::optional<std::filesystem::path> bundle_folder();

}  // namespace stagecoach
