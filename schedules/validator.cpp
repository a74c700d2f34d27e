#include "schedules/validator.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <span>
#include <tuple>

#include "schedules/playback.h"

namespace stagecoach {
namespace {

using enum ActionKind;

constexpr size_t kMostFaultsShown = 8;

struct Cell {
  Action action;
  size_t rank;
  size_t position;  ///< in the rank's list
};

[[noreturn]] void refuse(const Schedule& schedule, std::string_view reason) {
  throw ScheduleError(fmt::format("{}: {}", schedule.name, reason));
}

std::string counted(size_t count, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", count, count == 1 ? one : many);
}

/// Sorting, where a table would be quicker, keeps a mistyped number from setting the size of an allocation.
std::vector<Cell> cells_by_stage_and_microbatch(const Schedule& schedule) {
  std::vector<Cell> cells;
  for (size_t rank = 0; rank < schedule.ranks(); ++rank) {
    const auto& row = schedule.actions[rank];
    if (row.empty()) refuse(schedule, fmt::format("rank {} has no actions. Give every rank a stage.", rank));
    for (size_t position = 0; position < row.size(); ++position) cells.push_back({row[position], rank, position});
  }
  std::ranges::stable_sort(cells, {},
                           [](const Cell& cell) { return std::tie(cell.action.stage, cell.action.microbatch); });
  return cells;
}

void check_placement(const Schedule& schedule, std::span<const Cell> cells) {
  const auto split = std::ranges::adjacent_find(
      cells, [](const Cell& a, const Cell& b) { return a.action.stage == b.action.stage && a.rank != b.rank; });
  if (split == cells.end()) return;
  const Cell& first = split[0];
  const Cell& second = split[1];
  refuse(schedule,
         fmt::format("stage {} is on two ranks: {} is on rank {} and {} is on rank {}. Keep a stage in one row.",
                     first.action.stage, to_string(first.action), first.rank, to_string(second.action), second.rank));
}

/// Adds what is wrong with `cells`, which are all that one stage does for one microbatch, in their order.
void find_faults(size_t stage, size_t microbatch, std::span<const Cell> cells, std::vector<std::string>& faults) {
  std::array<size_t, 4> counts{};
  std::array<size_t, 4> positions{};
  for (const Cell& cell : cells) {
    ++counts[static_cast<size_t>(cell.action.kind)];
    positions[static_cast<size_t>(cell.action.kind)] = cell.position;
  }
  const auto count = [&](ActionKind kind) { return counts[static_cast<size_t>(kind)]; };
  const auto position = [&](ActionKind kind) { return positions[static_cast<size_t>(kind)]; };
  const auto name = [&](ActionKind kind) { return to_string({stage, kind, microbatch}); };

  for (const ActionKind kind : {kForward, kBackward, kInput, kWeight}) {
    if (count(kind) > 1) faults.push_back(fmt::format("{} is repeated ({} times)", name(kind), count(kind)));
  }
  if (count(kForward) == 0) faults.push_back(fmt::format("{} is missing", name(kForward)));
  if (count(kBackward) + count(kInput) + count(kWeight) == 0) {
    faults.push_back(fmt::format("{} (or {} and {}) is missing", name(kBackward), name(kInput), name(kWeight)));
  }
  for (const auto& [half, other] : {std::pair{kInput, kWeight}, std::pair{kWeight, kInput}}) {
    if (count(half) == 0) continue;
    if (count(kBackward) > 0) {
      faults.push_back(fmt::format("{} repeats half of {}, a whole backward", name(half), name(kBackward)));
    } else if (count(other) == 0) {
      faults.push_back(fmt::format("{} is missing, the other half of {}", name(other), name(half)));
    }
  }
  for (const auto& [early, late] :
       {std::pair{kForward, kBackward}, std::pair{kForward, kInput}, std::pair{kInput, kWeight}}) {
    if (count(early) == 1 && count(late) == 1 && position(late) < position(early)) {
      faults.push_back(fmt::format("{} comes before {}, which it needs", name(late), name(early)));
    }
  }
}

void check_complete(const Schedule& schedule, std::span<const Cell> cells) {
  const Action last_stage = cells.back().action;
  const Action last_microbatch =
      std::ranges::max(cells, {}, [](const Cell& cell) { return cell.action.microbatch; }).action;
  std::vector<std::string> faults;
  bool gaps = false;
  const auto wants_more = [&] { return faults.size() <= kMostFaultsShown; };
  for (size_t stage = 0; stage <= last_stage.stage && wants_more(); ++stage) {
    for (size_t microbatch = 0; microbatch <= last_microbatch.microbatch && wants_more(); ++microbatch) {
      size_t size = 0;
      while (size < cells.size() && cells[size].action.stage == stage && cells[size].action.microbatch == microbatch) {
        ++size;
      }
      gaps |= size == 0;
      find_faults(stage, microbatch, cells.first(size), faults);
      cells = cells.subspan(size);
    }
  }
  if (faults.empty()) return;
  if (!wants_more()) {
    faults.resize(kMostFaultsShown);
    faults.emplace_back("and more");
  }
  std::string reason = fmt::format("{}.", fmt::join(faults, "; "));
  if (gaps) {
    reason += fmt::format(" Every stage up to that of {} must run every microbatch up to that of {}.",
                          to_string(last_stage), to_string(last_microbatch));
  }
  refuse(schedule, reason);
}

/// What is kept of a prefix never leaves its stage, so only the order within each stage matters.
void check_prefixes(const Schedule& schedule) {
  const size_t microbatches = schedule.microbatches();
  if (schedule.prefixes >= microbatches) refuse(schedule, "all its microbatches are prefixes, so none continues them.");
  const size_t first = microbatches - schedule.prefixes;
  const auto ancestors = [&](const Action& action) {
    return action.microbatch < first ? schedule.prefixes : action.microbatch - first;
  };
  // For each stage: how many prefixes are between their forward and their backward.
  std::vector<size_t> held(schedule.stages());
  for (const auto& row : schedule.actions) {
    for (const Action& action : row) {
      size_t& count = held[action.stage];
      if (action.kind == kWeight) continue;
      if (count < ancestors(action)) {
        refuse(schedule, fmt::format("{} continues microbatch {}, so it must come after that one's forward and before "
                                     "its backward. Move it, or give --share-prefixes off.",
                                     to_string(action), first + count));
      }
      if (action.microbatch >= first) count = ancestors(action) + (action.kind == kForward ? 1 : 0);
    }
  }
}

/// The cell that a blocked action waits for, as the schedule spells it.
Action awaited_by(const Action& blocked, const Schedule& schedule, std::span<const size_t> placement) {
  const Action source = prerequisite(blocked, placement.size()).value_or(blocked);
  const auto& row = schedule.actions[placement[source.stage]];
  return std::ranges::find(row, source) != row.end() ? source : Action{source.stage, kBackward, source.microbatch};
}

void check_progress(const Schedule& schedule) {
  const std::vector<size_t> done = play(schedule, 0, [](size_t, const Action&, double) { return 0.0; });
  size_t rank = 0;
  while (rank < schedule.ranks() && done[rank] == schedule.actions[rank].size()) ++rank;
  if (rank == schedule.ranks()) return;

  // Each blocked rank waits for one other, so following the waits from any of them ends in a cycle.
  const std::vector<size_t> placement = schedule.placement();
  std::vector<size_t> path;
  std::vector<std::string> waits;
  while (std::ranges::find(path, rank) == path.end()) {
    const Action& blocked = schedule.actions[rank][done[rank]];
    const Action awaited = awaited_by(blocked, schedule, placement);
    waits.push_back(fmt::format("rank {} is at {}, which waits for {} on rank {}", rank, to_string(blocked),
                                to_string(awaited), placement[awaited.stage]));
    path.push_back(rank);
    rank = placement[awaited.stage];
  }
  waits.erase(waits.begin(), waits.begin() + (std::ranges::find(path, rank) - path.begin()));
  refuse(schedule, fmt::format("deadlock: {}. Move an awaited action ahead of the one that its rank is at.",
                               fmt::join(waits, "; ")));
}

}  // namespace

void validate(const Schedule& schedule) {
  if (schedule.actions.empty()) refuse(schedule, "it has no actions. Write a row per rank, of cells such as 0F0.");
  const std::vector<Cell> cells = cells_by_stage_and_microbatch(schedule);
  check_placement(schedule, cells);
  check_complete(schedule, cells);
  check_prefixes(schedule);
  check_progress(schedule);
}

void validate(const Schedule& schedule, size_t ranks, size_t microbatches) {
  validate(schedule);
  if (schedule.ranks() != ranks) {
    refuse(schedule,
           fmt::format("it is for {}, a row each, but the run has {}. Use {}, or another schedule.",
                       counted(schedule.ranks(), "rank", "ranks"), counted(ranks, "rank", "ranks"), schedule.ranks()));
  }
  if (const size_t own = schedule.microbatches(); own != microbatches) {
    refuse(schedule, fmt::format("it is for {}, up to {}, but the run has {}. Use {}, or another schedule.",
                                 counted(own, "microbatch", "microbatches"), to_string({0, kForward, own - 1}),
                                 counted(microbatches, "microbatch", "microbatches"), own));
  }
}

}  // namespace stagecoach
