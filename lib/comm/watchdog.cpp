#include "comm/watchdog.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <map>

#include "base/draft.h"
#include "base/machine.h"
#include "base/strings.h"
#include "base/terminal.h"
#include "base/units.h"
#include "comm/launcher.h"
#include "comm/starter.h"

namespace stagecoach {
namespace {

using namespace std::chrono_literals;

/// `mpirun` leaves about a second between SIGTERM and SIGKILL.
constexpr double kFarewellSeconds = 0.5;
/// `mpirun` sends only SIGTERM, but `srun` passes the others on.
constexpr std::array kEndingSignals{SIGTERM, SIGINT, SIGHUP};

// A signal handler can reach nothing but a global.
std::atomic<bool> terminated = false;
/// Once this rank knows that the job is ending, the status to end it with. Open MPI's hook below needs a global too.
std::atomic<int> ending_status = 0;

std::string death_message(std::string_view ranks) {
  return fmt::format(
      "{} died or stopped answering, so the job ends. If it was killed for memory, lower --memory-budget.", ranks);
}

bool is_failure(std::optional<Signal> signal) { return signal == Signal::kFailed || signal == Signal::kBadInput; }
bool is_heard(std::optional<Signal> signal) { return signal.has_value(); }

}  // namespace

Watchdog::Watchdog(Transport& transport)
    : transport_(transport), answers_(transport.size()), farewells_(transport.size()) {
  start_witness("stagecoach: " + death_message(fmt::format("rank {} on {}", transport.rank(), host_name())));
  for (const int signal : kEndingSignals) {
    std::signal(signal, [](int) {
      terminated = true;
      dismiss_witness();
    });
  }
  // Open MPI may write to the socket of a rank that has died, which must not kill this one too.
  std::signal(SIGPIPE, SIG_IGN);
  thread_ = std::thread([this] { watch(); });
}

Watchdog::~Watchdog() {
  {
    const std::lock_guard lock(mutex_);
    done_ = true;
  }
  wake();
  thread_.join();
  dismiss_witness();
  for (const int signal : kEndingSignals) std::signal(signal, SIG_DFL);
}

void Watchdog::set_hosts(std::vector<std::string> hosts) {
  const std::lock_guard lock(mutex_);
  hosts_ = std::move(hosts);
}

std::string Watchdog::describe(size_t rank) const {
  const std::lock_guard lock(mutex_);
  return rank < hosts_.size() ? fmt::format("rank {} on {}", rank, hosts_[rank]) : fmt::format("rank {}", rank);
}

void Watchdog::on_termination(std::function<void()> save) {
  const std::lock_guard lock(saving_);
  save_ = std::move(save);
}

void Watchdog::fail(std::string message, int status) {
  {
    const std::lock_guard lock(mutex_);
    message_ = std::move(message);
    failure_ = status == 2 ? Signal::kBadInput : Signal::kFailed;
  }
  wake();
  for (;;) pause();
}

void Watchdog::watch() {
  for (;;) {
    read_signals();
    std::unique_lock lock(mutex_);
    if (failure_ || terminated || told_to_end_) {
      const Signal mine = failure_.value_or(terminated ? Signal::kTerminated : Signal::kEnding);
      lock.unlock();
      end_job(mine);
    }
    if (done_) return;
    wakeup_.wait_for(lock, transport_.busy() ? 3ms : 25ms);
  }
}

void Watchdog::read_signals() {
  while (const auto received = transport_.next_signal()) {
    const auto [signal, from] = *received;
    if (signal == Signal::kPing) {
      transport_.signal(Signal::kPong, from);
    } else if (signal == Signal::kPong) {
      ++answers_[from];
    } else {
      farewells_[from] = signal;
      told_to_end_ = true;
    }
  }
}

void Watchdog::end_job(Signal mine) {
  dismiss_witness();
  ending_status = mine == Signal::kBadInput ? 2 : 1;
  const size_t me = transport_.rank();
  farewells_[me] = mine;
  for (size_t rank = 0; rank < transport_.size(); ++rank) {
    if (rank != me) transport_.signal(mine, rank);
  }
  const auto listen = [&](double seconds, bool until_all_heard) {
    for (const Stopwatch watch; watch.seconds() < seconds; std::this_thread::sleep_for(1ms)) {
      read_signals();
      if (until_all_heard && std::ranges::all_of(farewells_, is_heard)) break;
    }
  };
  listen(kFarewellSeconds, true);

  auto speaker = std::ranges::find_if(farewells_, is_failure);
  const bool failed = speaker != farewells_.end();
  if (!failed) speaker = std::ranges::find_if(farewells_, is_heard);
  const int status = *speaker == Signal::kBadInput ? 2 : 1;
  const bool speaking = static_cast<size_t>(speaker - farewells_.begin()) == me;
  ending_status = status;
  if (const std::string message = failed ? message_ : termination_message(); speaking && !message.empty()) {
    std::fflush(stdout);
    print_error(message);
  }
  // The first exit makes the launcher end everyone, so the message and the farewells need a head start.
  const bool all_heard = std::ranges::all_of(farewells_, is_heard);
  if (!all_heard) limit_launcher_wait();
  if (all_heard && !failed) {
    saving_.lock();
    if (save_) save_();
  }
  abandon_drafts();
  listen(all_heard || speaking ? 0.1 : 2, false);
  if (all_heard || terminated) _exit(status);
  transport_.abort(status);
}

std::string Watchdog::termination_message() const {
  if (std::ranges::all_of(farewells_, is_heard)) {
    if (has_starter()) return "ended by Ctrl-C or SIGTERM.";
    return "ended by Ctrl-C or SIGTERM. A run saves its last whole step if the launcher leaves it the time. A file "
           "named STOP in its folder, or SIGUSR1, always saves.";
  }
  // A dead rank's own witness has spoken, unless it went with its host.
  std::map<std::string, std::vector<size_t>> ranks_on;
  {
    const std::lock_guard lock(mutex_);
    for (size_t rank = 0; rank < hosts_.size(); ++rank) ranks_on[hosts_[rank]].push_back(rank);
  }
  for (const auto& [host, ranks] : ranks_on) {
    if (ranks.size() > 1 && std::ranges::none_of(ranks, [&](size_t rank) { return is_heard(farewells_[rank]); })) {
      return death_message("every rank on " + host);
    }
  }
  return "";
}

}  // namespace stagecoach

/// Replaces the function with which Open MPI ends a rank whose TCP connection to another breaks, so that this is not
/// taken for a death of its own. MPI cannot be called again. If the other rank died, the launcher soon ends this one.
extern "C" [[noreturn]] void ompi_rte_abort(int /*code*/, char* /*format*/, ...) {
  using namespace stagecoach;
  dismiss_witness();
  for (const Stopwatch watch; !terminated && watch.seconds() < (ending_status == 0 ? 5 : 0.2);) {
    std::this_thread::sleep_for(1ms);
  }
  if (!terminated && ending_status == 0) {
    std::fprintf(stderr,
                 "stagecoach: a rank on %s lost its connection to another, so the job ends. Check the network.\n",
                 host_name().c_str());
  }
  // At the first exit `mpirun` kills the rest, and a rank that had yet to take its SIGTERM would be reported as dead.
  if (terminated) std::this_thread::sleep_for(std::chrono::duration<double>(kFarewellSeconds));
  _exit(std::max(ending_status.load(), 1));
}
