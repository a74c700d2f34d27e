#include "base/child_process.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <thread>
#include <vector>

#include "base/bundle.h"
#include "base/error.h"
#include "base/units.h"

namespace stagecoach {
namespace {

struct ChildStart {
  std::string path;
  std::vector<char*> environment;
  int input;
  int output;
  int error = 0;
};

/// In the new process, which shares this one's memory until it is the program. `posix_spawn` could not tie its life to
/// ours.
int become_program(void* argument) {
  ChildStart& start = *static_cast<ChildStart*>(argument);
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  dup2(start.input, STDIN_FILENO);
  dup2(start.output, STDOUT_FILENO);
  for (int signal = 1; signal < NSIG; ++signal) std::signal(signal, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  execve(start.path.c_str(), std::array<char*, 2>{start.path.data(), nullptr}.data(), start.environment.data());
  start.error = errno;
  return 127;
}

/// With these, a program that uses MPI itself would take itself for this rank, or a bundled Open MPI for its own.
bool describes_rank(std::string_view variable) {
  if (bundle_folder() && variable.starts_with("OPAL_PREFIX=")) return true;
  return std::ranges::any_of(std::array{"OMPI_", "PMIX_", "PMI_", "STAGECOACH_STARTER="},
                             [&](const char* start) { return variable.starts_with(start); });
}

}  // namespace

ChildProcess::ChildProcess(const fs::path& program) {
  std::array<int, 2> output{};
  if (pipe2(input_.data(), O_CLOEXEC) != 0 || pipe2(output.data(), O_CLOEXEC) != 0) fail_to("start", program);
  fcntl(input_[1], F_SETFL, O_NONBLOCK);
  output_ = output[0];

  // Python would otherwise hold its lines back until it has thousands.
  std::string unbuffered = "PYTHONUNBUFFERED=1";
  ChildStart start{program, {unbuffered.data()}, input_[0], output[1]};
  for (char** entry = environ; *entry; ++entry) {
    if (!describes_rank(*entry)) start.environment.push_back(*entry);
  }
  start.environment.push_back(nullptr);

  // Our handlers must not run in it.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  std::vector<std::byte> stack(64 * kKiB);
  id_ = clone(become_program, stack.data() + stack.size(), CLONE_VM | CLONE_VFORK | SIGCHLD, &start);
  const int error = id_ < 0 ? errno : start.error;
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  close(output[1]);
  if (error == 0) return;
  if (id_ > 0) waitpid(id_, nullptr, 0);
  for (const int end : {input_[0], input_[1], output_}) close(end);
  throw InputError(
      "cannot run {}: {}. A script needs a first line that names its interpreter, such as #!/usr/bin/env python3.",
      start.path, std::strerror(error));
}

ChildProcess::~ChildProcess() {
  for (const int end : input_) close(end);
  wait_briefly();
  kill(-id_, SIGKILL);
  waitpid(id_, nullptr, 0);
  close(output_);
}

void ChildProcess::exchange(double seconds) {
  std::array<pollfd, 2> ends{{{output_, POLLIN, 0}, {unwritten_.empty() ? -1 : input_[1], POLLOUT, 0}}};
  if (poll(ends.data(), ends.size(), 1 + static_cast<int>(1000 * std::min(seconds, 0.1))) <= 0) return;
  if (ends[1].revents != 0) {
    const ssize_t sent = write(input_[1], unwritten_.data(), unwritten_.size());
    if (sent > 0) unwritten_.erase(0, static_cast<size_t>(sent));
  }
  if (ends[0].revents != 0) {
    std::array<char, 4096> piece{};
    const ssize_t got = read(output_, piece.data(), piece.size());
    if (got > 0) unread_.append(piece.data(), static_cast<size_t>(got));
    closed_ = got == 0;
  }
}

std::optional<std::string> ChildProcess::take_line(double timeout_seconds) {
  constexpr size_t kLongestLine = 64 * kKiB;
  for (const Stopwatch watch; unread_.find('\n') == std::string::npos && unread_.size() < kLongestLine;) {
    if (closed_ || watch.seconds() > timeout_seconds) return std::nullopt;
    exchange(timeout_seconds);
  }
  std::string line = unread_.substr(0, unread_.find('\n'));
  unread_.erase(0, line.size() + 1);
  return line;
}

bool ChildProcess::stays_silent(double seconds) {
  for (const Stopwatch watch; unread_.empty() && !closed_ && watch.seconds() < seconds;) exchange(seconds);
  return unread_.empty();
}

std::optional<siginfo_t> ChildProcess::wait_briefly() const {
  for (const Stopwatch watch; watch.seconds() < 1; std::this_thread::sleep_for(std::chrono::milliseconds(5))) {
    // It is not reaped, so that its group's id stays ours.
    siginfo_t info{};
    if (waitid(P_PID, static_cast<id_t>(id_), &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0) return info;
  }
  return std::nullopt;
}

std::optional<std::string> ChildProcess::ending() {
  if (!closed_) return std::nullopt;
  const std::optional<siginfo_t> info = wait_briefly();
  if (!info) return "closed its output";
  return fmt::format("{} {}", info->si_code == CLD_EXITED ? "exited with status" : "was ended by signal",
                     info->si_status);
}

}  // namespace stagecoach
