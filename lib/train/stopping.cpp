#include "train/stopping.h"

#include <algorithm>
#include <array>
#include <csignal>

#include "base/signals.h"
#include "comm/collectives.h"
#include "snapshot/run_folder.h"

namespace stagecoach {

namespace {

constexpr double kShortWorkSeconds = 3;

}  // namespace

std::string_view to_string(StopCause cause) {
  constexpr std::array kNames{
      "", "SIGUSR1", "Ctrl-C", "SIGTERM", "SIGHUP", "a closed pipe", "the STOP file", "--time-limit", "an error"};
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

StopCause Interruption::seen() {
  if (seen_ == StopCause::kNone) seen_ = signalled_stop();
  // Every rank looks, and the file system may be far away.
  if (seen_ != StopCause::kNone || run_.empty() || since_look_.seconds() < 1) return seen_;
  since_look_ = {};
  return seen_ = has_stop_file(run_) ? StopCause::kStopFile : StopCause::kNone;
}

bool Interruption::leaves_step(const Stopwatch& step, double done) {
  const double seconds = step.seconds();
  return seconds > kShortWorkSeconds && seconds * (1 - done) > kShortWorkSeconds * done && seen() != StopCause::kNone;
}

bool Interruption::ends_pass(const Stopwatch& pass, bool out_of_time) {
  if (happened()) return true;
  agree_on(pass.seconds() < kShortWorkSeconds          ? StopCause::kNone
           : seen() == StopCause::kNone && out_of_time ? StopCause::kTimeLimit
                                                       : seen());
  return happened();
}

void Interruption::agree_on(StopCause mine) {
  constexpr Purpose kPurpose{"whether to stop"};
  std::vector<StopCause> all;
  gather(world_, mine, all, kPurpose);
  for (const StopCause theirs : all) cause_ = happened() ? cause_ : theirs;
  broadcast(world_, cause_, kPurpose);
}

}  // namespace stagecoach
