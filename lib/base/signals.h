#pragma once

#include <sys/types.h>

#include <functional>

// What the signals that ask a process to stop do to this one. One that it was started to ignore, as by `nohup`, stays
// ignored.

namespace stagecoach {

/// From now on SIGINT, SIGTERM and SIGHUP remove the process's drafts before they end it, and SIGUSR1 only sets
/// `stop_signal`.
void handle_signals();

/// From now on `last_words` runs, on another thread, before one of those three or a closed pipe ends the process. Call
/// it once.
void before_ending_by_signal(std::function<void()> last_words);

/// From now on those four only set `stop_signal` too. A second SIGINT still ends the process.
/// Safe in a signal handler.
void defer_signals();

/// The first signal that asked for a stop, or 0.
int stop_signal();

/// Makes that the `stop_signal` of another process too, and does nothing else to it.
void relay_stop_signal(pid_t process);

/// Ends the process by the signal that was deferred, if any was, so that the shell or script above it stops too.
void end_by_deferred_signal();

}  // namespace stagecoach
