#pragma once

#include <algorithm>
#include <optional>

#include "cluster/engine_choice.h"
#include "cluster/topology.h"
#include "comm/world.h"

namespace stagecoach {

/// What the user asked of each rank.
struct HostSettings {
  std::optional<size_t> threads{};
  std::optional<size_t> memory_budget{};
  /// Absent for `auto`.
  std::optional<Precision> precision{};
  double timeout_seconds = World::kDefaultTimeoutSeconds;
  /// Those of the run that is resumed.
  std::optional<Engines> began{};
};

/// What one process finds where it runs, and what it was told to use.
struct RankEnvironment {
  std::string host;
  std::vector<size_t> cores;
  /// Those that `mpirun` or `srun` could have given it; 0 if something else started it.
  size_t unbound_cores = 0;
  size_t core_quota = 0;
  size_t host_bytes = 0;
  /// 0 where the user did not say.
  size_t threads = 0;
  size_t budget_bytes = 0;
  std::string blas_kernel;
  /// Empty unless OpenBLAS runs a slower kernel than the CPU allows.
  std::string better_blas_kernel;
  EngineOffer engines{};
  bool by_srun = false;
  /// OpenMP binds its threads, from its first core on.
  bool bound_threads = false;
  /// Where it may be placed. Empty if the user bound it.
  std::vector<Core> free_cores{};

  static RankEnvironment here(const HostSettings& settings);
};

/// A rank's share of its host.
struct RankResources {
  std::string host;
  size_t threads = 1;
  size_t budget_bytes = 0;
  /// OpenMP's binding would put its threads on the same cores as another rank's.
  bool unbind = false;
  /// The hardware threads that it was placed on, if it was.
  std::vector<size_t> cpus{};
};

struct HostSurvey {
  std::vector<RankResources> ranks;
  /// Each with its remedy.
  std::vector<std::string> warnings;
  Engines engines{};
  /// What --precision int8 would use.
  Engine int8 = Engine::kWideCodes;
  std::optional<std::string> precision_warning{};
  /// Of rank 0's host, in words. Empty if its ranks were not placed.
  std::string placement{};

  bool spans_hosts() const {
    return std::ranges::any_of(ranks, [&](const RankResources& rank) { return rank.host != ranks.front().host; });
  }
};

/// What a job may take of a host's memory. The rest is for the system.
constexpr size_t usable_bytes(size_t host_bytes) { return host_bytes / 10 * 9; }

/// Ranks on one host split its memory evenly. If they are all free to be placed, each gets cores of its own. Otherwise
/// each core is split evenly among the ranks that may run on it.
HostSurvey share_hosts(const std::vector<RankEnvironment>& found, const HostSettings& settings = {});

/// The same answer on every rank. It binds this rank's threads as it says.
HostSurvey survey_hosts(World& world, const HostSettings& settings);

}  // namespace stagecoach
