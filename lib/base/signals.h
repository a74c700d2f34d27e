#pragma once

#include <functional>

// What the signals that ask a process to stop do to this one. One that it was started to ignore, as by `nohup`, stays
// ignored.

namespace stagecoach {

/// From now on SIGINT, SIGTERM and SIGHUP remove the process's drafts before they end it, and SIGUSR1 only sets
/// `stop_signal`.
void handle_signals();

/// From now on those three, and a closed pipe, only set `stop_signal` too. A second SIGINT still ends the process,
/// after `last_words` has run on another thread. Call it once.
void defer_signals(std::function<void()> last_words);

/// The first signal that asked for a stop, or 0.
int stop_signal();

/// Ends the process by the signal that was deferred, if any was, so that the shell or script above it stops too.
void end_by_deferred_signal();

}  // namespace stagecoach
