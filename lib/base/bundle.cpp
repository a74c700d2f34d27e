#include "base/bundle.h"

#include "base/file.h"

namespace stagecoach {

std::optional<fs::path> bundle_folder() {
  constexpr bool kBundled = STAGECOACH_BUNDLED != 0;
  if (!kBundled) return std::nullopt;
  return fs::read_symlink("/proc/self/exe").parent_path().parent_path() / "lib/stagecoach";
}

}  // namespace stagecoach
