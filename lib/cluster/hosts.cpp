#include "cluster/hosts.h"

#include <fmt/core.h>
#include <boost/archive/binary_iarchive.hpp>
#include <boost/archive/binary_oarchive.hpp>
#include <boost/serialization/string.hpp>
#include <boost/serialization/vector.hpp>

#include <algorithm>
#include <map>
#include <sstream>
#include <utility>

#include "base/machine.h"
#include "base/strings.h"
#include "base/units.h"
#include "cluster/placement.h"
#include "cluster/topology.h"
#include "comm/collectives.h"
#include "kernels/cpu.h"

namespace stagecoach {

template <typename Archive>
void serialize(Archive& archive, Core& core, unsigned /*version*/) {
  archive& core.cpu& core.node& core.cache;
}

template <typename Archive>
void serialize(Archive& archive, EngineOffer& offer, unsigned /*version*/) {
  archive& offer.host& offer.bf16& offer.int8& offer.allowed;
}

template <typename Archive>
void serialize(Archive& archive, RankEnvironment& rank, unsigned /*version*/) {
  archive& rank.host& rank.cores& rank.unbound_cores& rank.core_quota& rank.host_bytes;
  archive& rank.threads& rank.budget_bytes& rank.blas_kernel& rank.better_blas_kernel& rank.engines;
  archive& rank.by_srun& rank.bound_threads& rank.free_cores;
}

namespace {

struct Host {
  size_t ranks = 0;
  size_t threads = 0;
  size_t budget_bytes = 0;
  /// How many ranks may run on each core.
  std::map<size_t, size_t> sharers;
};

size_t default_threads(const RankEnvironment& rank, const Host& host) {
  // Three thirds must make a whole core.
  constexpr double kRounding = 1e-6;
  double share_of_cores = kRounding;
  for (const size_t core : rank.cores) share_of_cores += ratio(1, host.sharers.at(core));
  const size_t share_of_quota = rank.core_quota / host.ranks;
  return std::max<size_t>(1, std::min(static_cast<size_t>(share_of_cores), share_of_quota));
}

/// Sets the `cores` of the ranks of each host where all are free, on the same cores. Returns which ranks those are.
/// If they or their threads are too many for cores of their own, they share all.
std::vector<bool> place_free_ranks(std::vector<RankEnvironment>& ranks) {
  std::map<std::string, std::vector<size_t>> by_host;
  for (size_t rank = 0; rank < ranks.size(); ++rank) by_host[ranks[rank].host].push_back(rank);
  std::vector<bool> placed(ranks.size());
  for (const auto& host : by_host) {
    const std::vector<size_t>& members = host.second;
    const std::vector<Core>& cores = ranks[members.front()].free_cores;
    if (cores.empty() || std::ranges::any_of(members, [&](size_t rank) { return ranks[rank].free_cores != cores; })) {
      continue;
    }
    std::vector<Range> places =
        members.size() <= cores.size() ? place_ranks(cores, members.size()) : std::vector<Range>();
    for (size_t index = 0; index < places.size(); ++index) {
      if (ranks[members[index]].threads > places[index].size()) places.clear();
    }
    places.resize(members.size(), {0, cores.size()});
    for (size_t index = 0; index < members.size(); ++index) {
      std::vector<size_t>& cpus = ranks[members[index]].cores;
      cpus.clear();
      for (size_t core = places[index].begin; core < places[index].end; ++core) cpus.push_back(cores[core].cpu);
      placed[members[index]] = true;
    }
  }
  return placed;
}

std::string describe_placement(const std::vector<RankResources>& ranks) {
  std::vector<std::string> places;
  for (size_t rank = 0; rank < ranks.size(); ++rank) {
    if (ranks[rank].host != ranks[0].host || ranks[rank].cpus.empty()) continue;
    if (rank > 0 && ranks[rank].cpus == ranks[0].cpus) {
      return fmt::format("the ranks of {} share CPUs {}", ranks[0].host, format_cpus(ranks[0].cpus));
    }
    places.push_back(fmt::format("rank {} on {}", rank, format_cpus(ranks[rank].cpus)));
  }
  return places.empty() ? "" : fmt::format("CPUs of {}: {}", ranks[0].host, join(places, "; "));
}

enum class Trouble { kTooFewCores, kCrowdedHost, kSlowBlas, kBudgetBeyondHost, kIdleCores, kUnbound };

/// One warning of each kind is enough.
std::vector<std::string> warnings_for(const std::vector<RankEnvironment>& ranks,
                                      const std::vector<RankResources>& given,
                                      const std::map<std::string, Host>& hosts) {
  std::map<Trouble, std::string> warnings;
  for (size_t rank = 0; rank < ranks.size(); ++rank) {
    const RankEnvironment& found = ranks[rank];
    const Host& host = hosts.at(found.host);
    const size_t threads = given[rank].threads;
    const size_t cores = std::min(host.sharers.size(), found.core_quota);
    if (threads > found.cores.size()) {
      const std::string remedy = found.by_srun ? fmt::format("srun --cpus-per-task {}", threads)
                                               : fmt::format("mpirun --bind-to none or --map-by slot:pe={}", threads);
      warnings.try_emplace(Trouble::kTooFewCores,
                           fmt::format("rank {} has {} threads but is bound to {}. Give {}, or use --threads {}.", rank,
                                       threads, plural(found.cores.size(), "core"), remedy, found.cores.size()));
    }
    if (host.threads > cores && (host.ranks > 1 || threads <= found.cores.size())) {
      warnings.try_emplace(
          Trouble::kCrowdedHost,
          fmt::format("{} runs {} threads on {}, so they take turns. Use fewer ranks or --threads there.", found.host,
                      host.threads, plural(cores, "core")));
    }
    if (!found.better_blas_kernel.empty()) {
      warnings.try_emplace(Trouble::kSlowBlas,
                           fmt::format("OpenBLAS on {} uses its {} kernel, which is slower than the CPU allows. "
                                       "Unset OPENBLAS_CORETYPE, or set OPENBLAS_CORETYPE={}.",
                                       found.host, found.blas_kernel, found.better_blas_kernel));
    }
    if (found.budget_bytes > 0 && host.budget_bytes > found.host_bytes) {
      warnings.try_emplace(
          Trouble::kBudgetBeyondHost,
          fmt::format(
              "--memory-budget, over all its ranks, is more than the {} that {} has. Lower it, or leave it out.",
              format_bytes(found.host_bytes), found.host));
    }
    if (const size_t unbound = std::min(found.unbound_cores, found.core_quota);
        found.threads == 0 && 2 * cores <= unbound) {
      warnings.try_emplace(
          Trouble::kIdleCores,
          fmt::format("{} bound the job to {} of the {} cores of {}. To use them all, give it {}.",
                      found.by_srun ? "srun" : "mpirun", cores, unbound, found.host,
                      found.by_srun ? fmt::format("--cpus-per-task {}", unbound / host.ranks) : "--bind-to none"));
    }
    if (given[rank].unbind) {
      warnings.try_emplace(
          Trouble::kUnbound,
          fmt::format("OMP_PROC_BIND or OMP_PLACES would put the ranks of {} on the same cores, so their threads "
                      "are left unbound. To bind them, have the launcher give each rank its own cores.",
                      found.host));
    }
  }
  std::vector<std::string> lines;
  lines.reserve(warnings.size());
  for (auto& [kind, line] : warnings) lines.push_back(std::move(line));
  return lines;
}

}  // namespace

RankEnvironment RankEnvironment::here(const HostSettings& settings) {
  const bool by_mpirun = environment("OMPI_COMM_WORLD_RANK").has_value();
  const bool by_srun = !by_mpirun && environment("SLURM_STEP_ID");
  return {host_name(),
          allowed_cores(),
          by_mpirun ? parent_cores()
          : by_srun ? slurm_cores()
                    : 0,
          stagecoach::core_quota(),
          host_memory_bytes(),
          settings.threads.value_or(0),
          settings.memory_budget.value_or(0),
          blas_kernel_name(),
          stagecoach::better_blas_kernel().value_or(""),
          EngineOffer::here(),
          by_srun,
          threads_are_bound()};
}

HostSurvey share_hosts(const std::vector<RankEnvironment>& found, const HostSettings& settings) {
  std::vector<RankEnvironment> ranks = found;
  const std::vector<bool> placed = place_free_ranks(ranks);
  std::map<std::string, Host> hosts;
  std::vector<EngineOffer> offers;
  for (const RankEnvironment& rank : ranks) {
    offers.push_back(rank.engines);
    ++hosts[rank.host].ranks;
    for (const size_t core : rank.cores) ++hosts[rank.host].sharers[core];
  }
  HostSurvey survey;
  const EngineChoice choice = choose_engines(offers, settings.precision, settings.began);
  survey.engines = choice.engines;
  survey.int8 = choose_engines(offers, Precision::kInt8).engines.linear();
  survey.precision_warning = choice.warning;
  for (const RankEnvironment& rank : ranks) {
    Host& host = hosts[rank.host];
    survey.ranks.push_back({rank.host, rank.threads > 0 ? rank.threads : default_threads(rank, host),
                            rank.budget_bytes > 0 ? rank.budget_bytes : usable_bytes(rank.host_bytes) / host.ranks});
    const auto is_shared = [&](size_t core) { return host.sharers[core] > 1; };
    survey.ranks.back().unbind = rank.bound_threads && std::ranges::any_of(rank.cores, is_shared);
    if (placed[survey.ranks.size() - 1]) survey.ranks.back().cpus = rank.cores;
    host.threads += survey.ranks.back().threads;
    host.budget_bytes += survey.ranks.back().budget_bytes;
  }
  survey.placement = describe_placement(survey.ranks);
  survey.warnings = warnings_for(ranks, survey.ranks, hosts);
  return survey;
}

HostSurvey survey_hosts(World& world, const HostSettings& settings) {
  std::ostringstream mine;
  RankEnvironment here = RankEnvironment::here(settings);
  here.free_cores = cores_of(placeable_cpus());
  boost::archive::binary_oarchive(mine, boost::archive::no_header) << std::as_const(here);
  std::vector<RankEnvironment> ranks;
  std::vector<std::string> hosts;
  for (const std::string& bytes : exchange_lists(world, mine.str(), {"a description of the host"})) {
    std::istringstream theirs(bytes);
    boost::archive::binary_iarchive(theirs, boost::archive::no_header) >> ranks.emplace_back();
    hosts.push_back(ranks.back().host);
  }
  world.set_hosts(std::move(hosts));
  HostSurvey survey = share_hosts(ranks, settings);
  const RankResources& own = survey.ranks[world.rank()];
  const auto shares_cpus = [&](const RankResources& other) {
    return &other != &own && other.host == own.host && other.cpus == own.cpus;
  };
  if (own.unbind) unbind_threads(own.threads);
  if (own.threads > own.cpus.size() || std::ranges::any_of(survey.ranks, shares_cpus)) {
    // A crowd may want the cores' other hardware threads too.
    if (!own.cpus.empty()) bind_threads(placeable_cpus(), own.threads, false);
  } else {
    bind_threads(own.cpus, own.threads, own.threads == own.cpus.size());
  }
  return survey;
}

}  // namespace stagecoach
