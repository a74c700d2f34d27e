#include "comm/starter.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstring>
#include <thread>
#include <utility>

#include "base/bundle.h"
#include "base/error.h"
#include "base/file.h"
#include "base/machine.h"
#include "base/signals.h"
#include "base/strings.h"
#include "base/terminal.h"
#include "base/units.h"
#include "comm/launcher.h"

namespace stagecoach {
namespace {

/// Holds the starter's process id.
constexpr const char* kStarterVariable = "STAGECOACH_STARTER";
/// Goes before each word, since `mpirun` takes a ":" or an "--mca" for its own wherever it stands.
constexpr char kWordMark = ' ';
constexpr std::chrono::milliseconds kStarterPoll{10};

/// As variables, since the user's own values then win. In a bundle they do not: they were meant for another Open MPI.
constexpr std::array<std::pair<const char*, const char*>, 8> kOpenMpiSettings{{
    {"OMPI_ALLOW_RUN_AS_ROOT", "1"},
    {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"},
    {"OMPI_MCA_hwloc_base_binding_policy", "none"},
    {"OMPI_MCA_rmaps_base_oversubscribe", "1"},
    // A rank that fails says why itself.
    {"OMPI_MCA_orte_execute_quiet", "1"},
    // One host needs neither ssh nor a search for networks.
    {"OMPI_MCA_plm", "isolated"},
    {"OMPI_MCA_pml", "ob1"},
    {"OMPI_MCA_btl", "self,vader"},
}};

// A signal handler can reach nothing but globals.
std::atomic<pid_t> root_process = 0;
std::atomic<bool> root_saves = false;

void listen_for_root() {
  struct sigaction action {};
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  action.sa_sigaction = [](int /*signal*/, siginfo_t* info, void* /*context*/) {
    root_process = info->si_pid;
    if (info->si_value.sival_int != static_cast<int>(OnStop::kSaves)) return;
    defer_signals();
    root_saves = true;
  };
  sigaction(SIGRTMIN, &action, nullptr);
}

/// It stays in this process group, so that it can read the terminal and Ctrl-Z reaches it. It dies with this process.
pid_t start_mpirun(size_t ranks, const std::vector<std::string>& words, int output) {
  const std::string mpirun = mpirun_path();
  if (access(mpirun.c_str(), X_OK) != 0) {
    throw Error("--ranks needs {}, the mpirun of the MPI that Stagecoach was built with, and it is not there.", mpirun);
  }
  for (const auto& [name, value] : kOpenMpiSettings) setenv(name, value, bundle_folder() ? 1 : 0);
  pass_on_terminals();
  setenv(kStarterVariable, std::to_string(getpid()).c_str(), 1);
  // Given its path, a bundled one would put its libraries in the LD_LIBRARY_PATH of a reward program.
  std::vector<std::string> command{
      bundle_folder() ? "orterun" : mpirun, "-host", fmt::format("localhost:{}", ranks), "-n", std::to_string(ranks),
      fs::read_symlink("/proc/self/exe")};
  for (const std::string& word : words) command.push_back(kWordMark + word);
  std::vector<char*> arguments(command.size() + 1);
  std::ranges::transform(command, arguments.begin(), [](std::string& word) { return word.data(); });

  sigset_t withheld;
  sigemptyset(&withheld);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) sigaddset(&withheld, signal);
  // Under OMP_PROC_BIND this thread has one core by now, and the ranks would all get that one.
  if (threads_are_bound()) unbind_threads(1);
  std::signal(SIGCHLD, SIG_DFL);
  const pid_t child = fork();
  if (child < 0) throw Error("cannot start mpirun: {}", std::strerror(errno));
  if (child > 0) return child;
  sigprocmask(SIG_BLOCK, &withheld, nullptr);
  dup2(output, STDOUT_FILENO);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  execv(mpirun.c_str(), arguments.data());
  _exit(1);
}

/// It returns only if the job has not ended in good time, since the starter ends with it.
void end_ranks() {
  constexpr double kMostSeconds = 5;
  bool told = false;
  for (const Stopwatch watch; watch.seconds() < kMostSeconds; std::this_thread::sleep_for(kStarterPoll)) {
    if (root_process != 0 && !std::exchange(told, true)) kill(root_process, SIGTERM);
  }
}

/// Copies the job's output to stdout, since `mpirun` would not say if that failed.
class OutputCopier {
 public:
  explicit OutputCopier(int source) : source_(source) {}

  /// Waits briefly for more. False once all is copied.
  bool copy_some() {
    pollfd ready{source_, POLLIN, 0};
    if (poll(&ready, 1, static_cast<int>(kStarterPoll.count())) <= 0) return true;
    std::array<char, 64 * kKiB> text{};
    const auto size = static_cast<size_t>(std::max<ssize_t>(read(source_, text.data(), text.size()), 0));
    if (std::fwrite(text.data(), 1, size, stdout) != size || std::fflush(stdout) != 0) failure_ = errno;
    return size > 0;
  }

  /// An `errno`, or 0.
  int failure() const { return failure_; }

 private:
  int source_;
  int failure_ = 0;
};

}  // namespace

int run_ranks(size_t ranks, const std::vector<std::string>& words, bool with_input) {
  std::array<int, 2> ends{};
  if ((!with_input && !std::freopen("/dev/null", "r", stdin)) || pipe2(ends.data(), O_CLOEXEC) != 0) {
    throw Error("cannot start mpirun: {}", std::strerror(errno));
  }
  listen_for_root();
  const pid_t mpirun = start_mpirun(ranks, words, ends[1]);
  close(ends[1]);
  before_ending_by_signal(end_ranks);
  OutputCopier output(ends[0]);
  for (bool relayed = false; output.copy_some();) {
    const bool orderly = stop_signal() == SIGUSR1 || (root_saves && stop_signal() != 0);
    if (orderly && root_process != 0 && !std::exchange(relayed, true)) relay_stop_signal(root_process);
  }
  int status = 0;
  waitpid(mpirun, &status, 0);
  // A run's result is its folder, and a full log is no reason to call it failed.
  if (status == 0 && output.failure() != 0 && !root_saves) {
    throw Error("cannot write the output: {}", std::strerror(output.failure()));
  }
  if (status != 0 && root_process == 0) throw Error("mpirun could not start the ranks. Its own message is above.");
  if (WIFSIGNALED(status)) throw Error("mpirun was killed by signal {}.", WTERMSIG(status));
  return WEXITSTATUS(status);
}

bool has_starter() { return environment(kStarterVariable).has_value(); }

std::vector<std::string> words_of(std::span<char* const> arguments) {
  const bool marked = has_starter();
  std::vector<std::string> words;
  for (const char* argument : arguments) words.emplace_back(argument + (marked && *argument == kWordMark ? 1 : 0));
  return words;
}

void tell_starter(OnStop behaviour) {
  if (const auto starter = parse_count(environment(kStarterVariable).value_or(""))) {
    sigqueue(static_cast<pid_t>(*starter), SIGRTMIN, {.sival_int = static_cast<int>(behaviour)});
  }
}

}  // namespace stagecoach
