#include "base/version.h"

namespace stagecoach {

std::string_view version() { return STAGECOACH_VERSION; }

}  // namespace stagecoach
