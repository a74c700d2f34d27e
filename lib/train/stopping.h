#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace stagecoach {

enum class StopCause : std::uint8_t {
  kNone,
  kUserSignal,
  kInterrupt,
  kTermination,
  kHangUp,
  kClosedPipe,
  kStopFile,
  kTimeLimit
};

/// "SIGUSR1", and so on.
std::string_view to_string(StopCause cause);

/// That of the signal that has asked this process to stop, if any has.
StopCause signalled_stop();

}  // namespace stagecoach
