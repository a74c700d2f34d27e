#include "base/machine.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <malloc.h>
#include <omp.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <limits>

#include "base/architecture.h"
#include "base/file.h"
#include "base/strings.h"
#include "base/threads.h"
#include "base/units.h"

namespace stagecoach {
namespace {

constexpr size_t kUnlimited = std::numeric_limits<size_t>::max();

/// The start of a file under /proc or /sys, read without allocating; empty if there is no such file.
class KernelFile {
 public:
  explicit KernelFile(const char* path) {
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return;
    size_ = static_cast<size_t>(std::max<ssize_t>(read(descriptor, buffer_.data(), buffer_.size()), 0));
    close(descriptor);
  }

  /// What follows `key`, to the end of the file.
  std::string_view after(std::string_view key) const {
    const std::string_view text(buffer_.data(), size_);
    const size_t at = text.find(key);
    return at == std::string_view::npos ? "" : trim(text.substr(at + key.size()));
  }

  size_t number(size_t fallback, std::string_view key = "") const {
    const std::string_view text = after(key);
    std::from_chars(text.data(), text.data() + text.size(), fallback);
    return fallback;
  }

 private:
  std::array<char, 8 * kKiB> buffer_{};
  size_t size_ = 0;
};

/// The folders of every cgroup above this process that may limit `controller`, in either version.
std::vector<fs::path> cgroup_folders(std::string_view controller) {
  std::vector<fs::path> folders;
  const KernelFile memberships("/proc/self/cgroup");
  for (const std::string_view line : split(memberships.after(""), '\n')) {
    const std::vector<std::string_view> fields = split(line, ':');
    if (fields.size() < 3) continue;
    const std::vector<std::string_view> names = split(fields[1], ',');
    if (!fields[1].empty() && std::ranges::find(names, controller) == names.end()) continue;
    folders.push_back(fs::path("/sys/fs/cgroup") / fields[1]);
    for (const fs::path& part : fs::path(fields[2]).relative_path()) folders.push_back(folders.back() / part);
  }
  return folders;
}

/// Empty if it cannot be known. Process 0 is this thread.
std::vector<size_t> cpus_of(pid_t process) {
  std::vector<size_t> cpus;
  cpu_set_t mask;
  if (sched_getaffinity(process, sizeof mask, &mask) != 0) return cpus;
  for (size_t cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &mask)) cpus.push_back(cpu);
  }
  return cpus;
}

template <typename Cpus>
cpu_set_t mask_of(const Cpus& cpus) {
  cpu_set_t mask;
  CPU_ZERO(&mask);
  for (const auto cpu : cpus) CPU_SET(cpu, &mask);
  return mask;
}

/// What `bind_threads` gave the process, if it was called.
std::optional<cpu_set_t>& bound_mask() {
  static std::optional<cpu_set_t> mask;
  return mask;
}

void bind_every_thread(const cpu_set_t& mask, size_t threads) {
  // OpenMP binds a thread as it starts it, and not again while the team keeps its size.
  Threads(threads).for_shares(threads, [](size_t) {});
  for (const fs::path& task : fs::directory_iterator("/proc/self/task")) {
    sched_setaffinity(std::stoi(task.filename()), sizeof mask, &mask);
  }
}

}  // namespace

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::string cpu_name() {
  const KernelFile info("/proc/cpuinfo");
  const std::string_view rest = info.after("model name\t:");
  if (!rest.empty()) return std::string(rest.substr(0, rest.find('\n')));
  // On Arm, Linux gives only the numbers of the core's maker and its design.
  const auto number = [&](std::string_view key) { return info.after(key).substr(0, info.after(key).find('\n')); };
  return fmt::format("{} CPU {}:{}", kArchitecture, number("CPU implementer\t:"), number("CPU part\t:"));
}

std::vector<size_t> allowed_cpus() {
  // With OMP_PROC_BIND set, OpenMP narrows this thread's mask to one place, and alone remembers the rest.
  std::vector<size_t> cpus;
  for (int place = 0; place < omp_get_num_places(); ++place) {
    std::vector<int> ids(static_cast<size_t>(omp_get_place_num_procs(place)));
    omp_get_place_proc_ids(place, ids.data());
    cpus.insert(cpus.end(), ids.begin(), ids.end());
  }
  // `bind_threads` narrows it too.
  static const std::vector<size_t> kAtStart = cpus_of(0);
  return cpus.empty() ? kAtStart : cpus;
}

std::vector<size_t> parent_cpus() { return cpus_of(getppid()); }

bool threads_are_bound() { return omp_get_proc_bind() != omp_proc_bind_false; }

void unbind_threads(size_t threads) { bind_every_thread(mask_of(allowed_cpus()), threads); }

std::vector<size_t> placeable_cpus() {
  const auto any_set = [](std::initializer_list<const char*> names) {
    return std::ranges::any_of(names, [](const char* name) { return environment(name).has_value(); });
  };
  // Open MPI 4 passes its options on as these variables.
  const std::optional<std::string> policy = environment("OMPI_MCA_hwloc_base_binding_policy");
  const bool unbound = policy == "none";
  const bool mapped =
      any_set({"OMPI_MCA_rmaps_base_mapping_policy", "OMPI_MCA_hwloc_base_cpu_list", "OMPI_MCA_hwloc_base_cpu_set",
               "OMPI_MCA_orte_rankfile", "OMPI_MCA_rmaps_rank_file_path", "OMPI_MCA_rmaps_base_cpus_per_rank"});
  if (any_set({"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY"}) || (!unbound && (policy || mapped))) return {};
  const bool by_default = !unbound && environment("OMPI_MCA_orte_bound_at_launch");
  return by_default ? parent_cpus() : allowed_cpus();
}

void bind_threads(const std::vector<size_t>& cpus, size_t threads, bool pin) {
  allowed_cpus();  // remembers the first mask
  bind_every_thread(bound_mask().emplace(mask_of(cpus)), threads);
  if (!pin) return;
  Threads(threads).for_shares(threads, [&](size_t index) {
    const cpu_set_t mask = mask_of(std::array{cpus[index]});
    sched_setaffinity(0, sizeof mask, &mask);
  });
}

void unpin_this_thread() {
  if (const std::optional<cpu_set_t>& mask = bound_mask()) sched_setaffinity(0, sizeof(cpu_set_t), &*mask);
}

size_t core_quota() {
  size_t cores = kUnlimited;
  const auto limit = [&](size_t quota, size_t period) {
    if (quota != kUnlimited && period > 0) cores = std::min(cores, std::max<size_t>(quota / period, 1));
  };
  for (const fs::path& folder : cgroup_folders("cpu")) {
    const KernelFile unified((folder / "cpu.max").c_str());
    limit(unified.number(kUnlimited), unified.number(0, " "));
    limit(KernelFile((folder / "cpu.cfs_quota_us").c_str()).number(kUnlimited),
          KernelFile((folder / "cpu.cfs_period_us").c_str()).number(0));
  }
  return cores;
}

size_t host_memory_bytes() {
  size_t bytes = static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * static_cast<size_t>(sysconf(_SC_PAGESIZE));
  for (const fs::path& folder : cgroup_folders("memory")) {
    for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
      bytes = std::min(bytes, KernelFile((folder / name).c_str()).number(kUnlimited));
    }
  }
  return bytes;
}

size_t resident_bytes() { return KernelFile("/proc/self/status").number(0, "VmRSS:") * kKiB; }

size_t peak_resident_bytes() { return KernelFile("/proc/self/status").number(0, "VmHWM:") * kKiB; }

void trim_heap() { malloc_trim(0); }

}  // namespace stagecoach
