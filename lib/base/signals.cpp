#include "base/signals.h"

#include <semaphore.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <string_view>
#include <thread>

#include "base/draft.h"
#include "base/terminal.h"
#include "base/units.h"

namespace stagecoach {
namespace {

// A signal handler can reach nothing but globals.
std::atomic<bool> deferring = false;
std::atomic<int> first_signal = 0;
std::atomic<int> deferred_signal = 0;
std::atomic<int> fatal_signal = 0;
std::atomic<double> interrupted_at = 0;
sem_t fatal_signal_came;
/// Never destroyed, since a signal may come while the process exits.
std::atomic<const std::function<void()>*> before_ending = nullptr;

void end_by(int signal) {
  std::signal(signal, SIG_DFL);
  std::raise(signal);
  // A container's first process is immune to that.
  _exit(128 + signal);
}

/// `timeout` sends its signal twice in a row, which is one request.
bool is_second_interrupt() {
  constexpr double kSameRequestSeconds = 0.05;
  constexpr std::string_view kNote = "\nStopping and saving. Ctrl-C again ends the run at once.\n";
  double first = 0;
  if (!interrupted_at.compare_exchange_strong(first, steady_seconds())) {
    return steady_seconds() - first > kSameRequestSeconds;
  }
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, kNote.data(), kNote.size());
  return false;
}

void keep_first(std::atomic<int>& place, int signal) {
  int none = 0;
  place.compare_exchange_strong(none, signal);
}

/// A relayed signal is the value of a SIGUSR1.
int signal_meant(const siginfo_t& info) {
  const int value = info.si_code == SI_QUEUE ? info.si_value.sival_int : 0;
  return value == SIGINT || value == SIGTERM || value == SIGHUP || value == SIGPIPE ? value : info.si_signo;
}

void take_signal(int signal, siginfo_t* info, void* /*context*/) {
  const int saved_errno = errno;
  keep_first(first_signal, signal_meant(*info));
  if (signal != SIGUSR1) {
    keep_first(deferred_signal, signal);
    if (!deferring || (signal == SIGINT && is_second_interrupt())) {
      fatal_signal = signal;
      sem_post(&fatal_signal_came);
    }
  }
  errno = saved_errno;
}

void catch_signal(int signal) {
  struct sigaction action {};
  sigaction(signal, nullptr, &action);
  if (action.sa_handler == SIG_IGN && signal != SIGUSR1) return;
  action = {};
  action.sa_sigaction = take_signal;
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  sigaction(signal, &action, nullptr);
}

}  // namespace

void handle_signals() {
  sem_init(&fatal_signal_came, 0, 0);
  // Removing a folder is not safe inside a handler.
  std::thread([] {
    while (sem_wait(&fatal_signal_came) != 0) continue;
    try {
      if (const auto* last_words = before_ending.load()) (*last_words)();
    } catch (const std::exception& error) {
      print_error(error.what());
    }
    abandon_drafts();
    end_by(fatal_signal);
  }).detach();
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGUSR1}) catch_signal(signal);
}

void before_ending_by_signal(std::function<void()> last_words) {
  before_ending = new std::function<void()>(std::move(last_words));
  catch_signal(SIGPIPE);
}

void defer_signals() { deferring = true; }

int stop_signal() { return first_signal; }

void relay_stop_signal(pid_t process) { sigqueue(process, SIGUSR1, {.sival_int = first_signal}); }

void end_by_deferred_signal() {
  if (deferred_signal != 0) end_by(deferred_signal);
}

}  // namespace stagecoach
