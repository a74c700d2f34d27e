#include "train/stopping.h"

#include <algorithm>
#include <array>
#include <csignal>

#include "base/signals.h"

namespace stagecoach {

std::string_view to_string(StopCause cause) {
  constexpr std::array kNames{"",       "SIGUSR1",       "Ctrl-C",        "SIGTERM",
                              "SIGHUP", "a closed pipe", "the STOP file", "--time-limit"};
  return kNames.at(static_cast<size_t>(cause));
}

StopCause signalled_stop() {
  switch (stop_signal()) {
    case SIGUSR1:
      return StopCause::kUserSignal;
    case SIGINT:
      return StopCause::kInterrupt;
    case SIGTERM:
      return StopCause::kTermination;
    case SIGHUP:
      return StopCause::kHangUp;
    case SIGPIPE:
      return StopCause::kClosedPipe;
    default:
      return StopCause::kNone;
  }
}

}  // namespace stagecoach
