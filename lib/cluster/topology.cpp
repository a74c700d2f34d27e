#include "cluster/topology.h"

#include <hwloc.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <numeric>
#include <set>

#include "base/machine.h"
#include "base/strings.h"
#include "base/units.h"

namespace stagecoach {

namespace {

struct HardwareThread {
  /// Its own number, and its core's node and cache.
  Core place;
  /// The first hardware thread of its core.
  size_t core = 0;
};

/// With neighbours together. Those that a cgroup withholds count too, so that all ranks name a core alike.
std::vector<HardwareThread> read_topology(const std::string& synthetic) {
  // Its plugins only find devices, and take megabytes.
  setenv("HWLOC_PLUGINS_PATH", "", 0);
  hwloc_topology_t topology = nullptr;
  if (hwloc_topology_init(&topology) != 0) return {};
  const std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)> owner(topology, hwloc_topology_destroy);
  hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
  if (!synthetic.empty() && hwloc_topology_set_synthetic(topology, synthetic.c_str()) != 0) return {};
  if (hwloc_topology_load(topology) != 0) return {};

  std::vector<HardwareThread> threads;
  std::pair<hwloc_obj_t, int> last_node;
  for (hwloc_obj_t cpu = nullptr; (cpu = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_PU, cpu)) != nullptr;) {
    const auto above = [&](hwloc_obj_type_t type) { return hwloc_get_ancestor_obj_by_type(topology, type, cpu); };
    const std::pair node(above(HWLOC_OBJ_PACKAGE), hwloc_bitmap_first(cpu->nodeset));
    const size_t node_index = threads.empty() ? 0 : threads.back().place.node + (node == last_node ? 0 : 1);
    const hwloc_obj* cache = above(HWLOC_OBJ_L3CACHE);
    const hwloc_obj* core = above(HWLOC_OBJ_CORE);
    threads.push_back({{cpu->os_index, node_index, cache ? cache->logical_index : 0},
                       static_cast<size_t>(hwloc_bitmap_first((core ? core : cpu)->cpuset))});
    last_node = node;
  }
  return threads;
}

const std::vector<HardwareThread>& this_host() {
  static const std::vector<HardwareThread> kThreads = read_topology("");
  return kThreads;
}

/// A hardware thread that hwloc does not know is a core of its own.
std::vector<size_t> physical_cores(const std::vector<size_t>& cpus) {
  std::set<size_t> cores;
  for (const size_t cpu : cpus) {
    const auto known = std::ranges::find(this_host(), cpu, [](const HardwareThread& one) { return one.place.cpu; });
    cores.insert(known == this_host().end() ? cpu : known->core);
  }
  if (cores.empty()) cores.insert(0);
  return {cores.begin(), cores.end()};
}

}  // namespace

std::vector<Core> cores_of(const std::vector<size_t>& cpus, const std::string& synthetic) {
  const std::set<size_t> allowed(cpus.begin(), cpus.end());
  std::set<size_t> seen;
  std::vector<Core> cores;
  for (const HardwareThread& thread : synthetic.empty() ? this_host() : read_topology(synthetic)) {
    if (allowed.contains(thread.place.cpu) && seen.insert(thread.core).second) cores.push_back(thread.place);
  }
  return cores;
}

std::vector<size_t> allowed_cores() { return physical_cores(allowed_cpus()); }

size_t parent_cores() { return physical_cores(parent_cpus()).size(); }

size_t slurm_cores() {
  // Such as "32(x2),16", in hardware threads. The least is sure to be here.
  size_t cpus = SIZE_MAX;
  const std::string counts = environment("SLURM_JOB_CPUS_PER_NODE").value_or("0");
  for (const std::string_view count : split(counts, ',')) {
    cpus = std::min(cpus, parse_count(split(count, '(').front()).value_or(0));
  }
  if (cpus == 0) return 0;
  std::vector<size_t> all(static_cast<size_t>(sysconf(_SC_NPROCESSORS_ONLN)));
  std::iota(all.begin(), all.end(), 0);
  return std::min(cpus, all.size()) * physical_cores(all).size() / all.size();
}

size_t available_cores() { return std::min(allowed_cores().size(), core_quota()); }

}  // namespace stagecoach
