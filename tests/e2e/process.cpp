#include "e2e/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "base/error.h"
#include "base/file.h"
#include "base/strings.h"
#include "base/units.h"

namespace stagecoach::test {

using namespace std::chrono_literals;

Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::vector<std::string> Outcome::errors() const {
  std::vector<std::string> lines;
  for (const std::string_view line : split(err, '\n')) {
    if (line.starts_with("stagecoach: ") && !line.starts_with("stagecoach: warning: ")) lines.emplace_back(line);
  }
  return lines;
}

namespace {

/// The default precision depends on the CPU, and a test's outcome must not. A later `--precision` still wins.
Words in_float32(Words words) {
  const auto is_computing = [](const std::string& program, const std::string& command) {
    return program == STAGECOACH_COMMAND &&
           (command == "train" || command == "eval" || command == "generate" || command == "plan");
  };
  for (auto at = words.begin(); (at = std::adjacent_find(at, words.end(), is_computing)) != words.end();) {
    at = words.insert(at + 2, "--precision=f32");
  }
  return words;
}

}  // namespace

Process::Process(const Words& words, const std::string& input) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, scratch_.write("in", input).c_str(), O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, scratch_.write("out", "").c_str(), O_WRONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDERR_FILENO, scratch_.write("err", "").c_str(), O_WRONLY, 0);
  posix_spawn_file_actions_addchdir_np(&files, scratch_.path().c_str());
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  // Whatever started the tests may ignore some signals.
  sigset_t all_signals;
  sigfillset(&all_signals);
  posix_spawnattr_setsigdefault(&attributes, &all_signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF);
  // Two mpiruns that start together would race to make one folder, and a killed one leaves its files behind.
  Words all = Words{"env", "OMPI_MCA_orte_tmpdir_base=" + scratch_.path().string(),
                    "OMPI_MCA_btl_vader_backing_directory=" + scratch_.path().string()} +
              in_float32(words);
  std::vector<char*> arguments;
  for (std::string& word : all) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  const int failure = posix_spawnp(&id_, arguments[0], &files, &attributes, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&files);
  posix_spawnattr_destroy(&attributes);
  if (failure != 0) throw Error("cannot start {}", words[0]);
}

Process::~Process() {
  kill_all();
  if (!status_) waitpid(id_, nullptr, 0);
}

std::vector<pid_t> Process::members() const {
  std::vector<pid_t> ids;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator("/proc", ignored)) {
    const auto id = static_cast<pid_t>(parse_count(entry.path().filename().string()).value_or(0));
    if (id > 0 && getsid(id) == id_) ids.push_back(id);
  }
  return ids;
}

void Process::kill_all() const {
  for (const pid_t id : members()) kill(id, SIGKILL);
}

bool Process::running() {
  if (int status = 0; !status_ && waitpid(id_, &status, WNOHANG) == id_) {
    status_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }
  return !status_;
}

std::string Process::output() const {
  const File file = File::open(scratch_ / "out");
  std::string text(file.size(), '\0');
  file.read(0, std::as_writable_bytes(std::span(text)));
  return text;
}

void Process::await_output(std::string_view text) {
  for (const Stopwatch watch;; std::this_thread::sleep_for(5ms)) {
    const bool may_come = running() && watch.seconds() < 60;
    if (contains(output(), text)) return;
    if (!may_come) throw Error("\"{}\" never came:\n{}\n{}", text, output(), read_bytes(scratch_ / "err", kGiB));
  }
}

Outcome Process::finish(double seconds) {
  for (const Stopwatch watch; running(); std::this_thread::sleep_for(5ms)) {
    if (watch.seconds() > seconds) throw Error("it hangs:\n{}\n{}", output(), read_bytes(scratch_ / "err", kGiB));
  }
  return {status_.value_or(0), output(), read_bytes(scratch_ / "err", kGiB)};
}

Words mpirun_words() {
  return {STAGECOACH_MPIRUN, "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "--mca",
          "mpi_yield_when_idle", "1",
          // Probing for fabrics that are not there takes longer than most tests.
          "--mca", "pml", "ob1"};
}

Words stagecoach_on(size_t ranks, const Words& mpi_options) {
  if (ranks == 0) return {STAGECOACH_COMMAND};
  return mpirun_words() + mpi_options + Words{"-n", std::to_string(ranks), STAGECOACH_COMMAND};
}

Words over_tcp() { return {"--mca", "btl", "tcp,self", "--mca", "btl_tcp_if_include", "lo"}; }

}  // namespace stagecoach::test
