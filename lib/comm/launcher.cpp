#include "comm/launcher.h"

#include <fcntl.h>
#include <pwd.h>
#include <spawn.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <atomic>

#include "base/bundle.h"
#include "base/error.h"
#include "base/file.h"
#include "base/strings.h"
#include "base/units.h"

namespace stagecoach {
namespace {

// A signal handler can reach nothing but a global.
std::atomic<int> witness_socket = -1;

/// Runs a shell script in a process group of its own, as `mpirun` kills a rank's. Of this process's files it has only
/// `input`, and `errors` as its stderr; -1 stands for none. `mpirun` waits for a process that holds a rank's stderr.
void spawn_script(std::string script, std::string argument, int input, int errors) {
  std::string shell = "/bin/sh";
  std::string flag = "-c";
  std::string path = "PATH=" + environment("PATH").value_or("/usr/bin:/bin");
  const std::array<char*, 6> arguments{shell.data(), flag.data(),     script.data(),
                                       shell.data(), argument.data(), nullptr};
  const std::array<char*, 2> variables{path.data(), nullptr};

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  for (const auto& [stream, source] : {std::pair(STDIN_FILENO, input), {STDOUT_FILENO, -1}, {STDERR_FILENO, errors}}) {
    source < 0 ? posix_spawn_file_actions_addopen(&files, stream, "/dev/null", O_RDWR, 0)
               : posix_spawn_file_actions_adddup2(&files, source, stream);
  }
  std::error_code unknown;
  for (const fs::path& open : fs::directory_iterator("/proc/self/fd", unknown)) {
    if (const int descriptor = std::stoi(open.filename()); descriptor > STDERR_FILENO) {
      posix_spawn_file_actions_addclose(&files, descriptor);
    }
  }
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  pid_t child = 0;
  posix_spawn(&child, shell.c_str(), &files, &attributes, arguments.data(), variables.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
}

}  // namespace

void prepare_mpi() {
  // PMIx crashes for a user without a home, as a container may have. Downloads stay where they would go.
  if (!environment("HOME") && getpwuid(geteuid()) == nullptr) {
    setenv("HOME", "/nonexistent", 1);
    setenv("XDG_CACHE_HOME", "./.cache", 0);
  }
  const std::optional<fs::path> bundle = bundle_folder();
  if (!bundle) return;
  // A site's module may have set them for its own Open MPI, whose plugins would not fit this one.
  for (const char* name : {"OPAL_PREFIX", "PMIX_INSTALL_PREFIX"}) setenv(name, bundle->c_str(), 1);
  setenv("OMPI_MCA_pml", "ob1", 1);
  setenv("OMPI_MCA_osc", "^ucx", 1);
  // Each rank's OpenBLAS would start an idle thread for each core.
  setenv("OPENBLAS_NUM_THREADS", "1", 0);
}

std::string mpirun_path() {
  const std::optional<fs::path> bundle = bundle_folder();
  return bundle ? *bundle / "bin/orterun" : STAGECOACH_MPIRUN;
}

std::string_view mpirun_name() { return bundle_folder() ? "stagecoach-mpirun" : "mpirun"; }

void limit_launcher_wait() {
  const std::string parent = std::to_string(getppid());
  std::error_code unknown;
  const fs::path program = fs::read_symlink(fs::path("/proc") / parent / "exe", unknown);
  if (program.filename() != "orterun" || environment("OMPI_COMM_WORLD_LOCAL_RANK") != "0") return;
  // It ignores one SIGTERM while it aborts, and crashes on a second.
  spawn_script(R"(for _ in 1 2 3 4 5 6 7 8 9 10; do sleep 1; kill -0 "$1" || exit; done; kill -KILL "$1")", parent, -1,
               -1);
}

void start_witness(const std::string& line) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) return;
  // Slurm sends a job's signals to all its processes.
  spawn_script(R"(trap '' USR1; read -r _ || printf '%s\n' "$1" >&2)", line, ends[0], STDERR_FILENO);
  close(ends[0]);
  witness_socket = ends[1];
}

void dismiss_witness() {
  const int socket = witness_socket.exchange(-1);
  if (socket < 0) return;
  send(socket, "\n", 1, MSG_NOSIGNAL);
  close(socket);
}

void require_joined_ranks(size_t ranks) {
  const auto count = [](const char* name) { return parse_count(environment(name).value_or("")); };
  if (ranks > 1) return;
  if (const auto started = count("OMPI_COMM_WORLD_SIZE") ? count("OMPI_COMM_WORLD_SIZE") : count("PMI_SIZE")) {
    if (*started <= 1) return;
    throw InputError(
        "the launcher started {} processes, but MPI did not join them, so each would run the job alone. Use {}.",
        *started, bundle_folder() ? mpirun_name() : "the mpirun of the MPI that Stagecoach was built with");
  }
  // A batch script is no step, and an interactive shell is one task whatever its job asked for.
  if (!environment("SLURM_STEP_ID") || environment("SLURM_PTY_PORT")) return;
  const size_t tasks = count("SLURM_STEP_NUM_TASKS").value_or(count("SLURM_NTASKS").value_or(1));
  if (tasks <= 1) return;
  throw InputError(
      "srun started {} tasks without a PMI that this MPI speaks, so each would run the job alone. Use {} inside the "
      "allocation, or srun --mpi=pmix.",
      tasks, mpirun_name());
}

}  // namespace stagecoach
