#include "cluster/placement.h"

#include <fmt/core.h>

#include <algorithm>

namespace stagecoach {
namespace {

std::vector<Range> runs_of(std::span<const Core> cores, Range some, size_t Core::*group) {
  std::vector<Range> runs;
  for (size_t index = some.begin; index < some.end; ++index) {
    if (index == some.begin || cores[index].*group != cores[index - 1].*group) runs.push_back({index, index});
    ++runs.back().end;
  }
  return runs;
}

/// One rank for each group, and each further one for the group that then has most cores a rank.
std::vector<size_t> allot(const std::vector<Range>& groups, size_t ranks) {
  std::vector<size_t> counts(groups.size(), 1);
  for (size_t given = groups.size(); given < ranks; ++given) {
    const auto room = [&](size_t group) { return ratio(groups[group].size(), counts[group] + 1); };
    size_t best = 0;
    for (size_t group = 1; group < groups.size(); ++group) best = room(group) > room(best) ? group : best;
    ++counts[best];
  }
  return counts;
}

void split_evenly(Range some, size_t ranks, std::vector<Range>& places) {
  for (size_t rank = 0; rank < ranks; ++rank) {
    const Range part = share(some.size(), ranks, rank);
    places.push_back({some.begin + part.begin, some.begin + part.end});
  }
}

void split_node(std::span<const Core> cores, Range node, size_t ranks, std::vector<Range>& places) {
  const std::vector<Range> caches = runs_of(cores, node, &Core::cache);
  if (ranks % caches.size() != 0) return split_evenly(node, ranks, places);
  const std::vector<size_t> counts = allot(caches, ranks);
  for (size_t cache = 0; cache < caches.size(); ++cache) split_evenly(caches[cache], counts[cache], places);
}

}  // namespace

std::vector<Range> place_ranks(std::span<const Core> cores, size_t ranks) {
  const Range all{0, cores.size()};
  const std::vector<Range> nodes = runs_of(cores, all, &Core::node);
  std::vector<Range> places;
  if (ranks < nodes.size()) {
    split_evenly(all, ranks, places);
    return places;
  }
  const std::vector<size_t> counts = allot(nodes, ranks);
  for (size_t node = 0; node < nodes.size(); ++node) split_node(cores, nodes[node], counts[node], places);
  return places;
}

std::string format_cpus(std::vector<size_t> cpus) {
  std::ranges::sort(cpus);
  std::string text;
  for (size_t first = 0, end = 0; first < cpus.size(); first = end) {
    for (++end; end < cpus.size() && cpus[end] == cpus[end - 1] + 1;) ++end;
    text += fmt::format("{}{}{}", first > 0 ? "," : "", cpus[first],
                        end > first + 1 ? fmt::format("-{}", cpus[end - 1]) : "");
  }
  return text;
}

}  // namespace stagecoach
