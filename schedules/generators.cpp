#include "schedules/generators.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "schedules/v_shape.h"

namespace stagecoach {
namespace {

using enum ActionKind;

/// A schedule with no actions yet, once the counts are known to be usable.
Schedule blank(std::string_view name, size_t ranks, size_t microbatches, size_t chunks = 1) {
  if (ranks == 0 || microbatches == 0 || chunks == 0) {
    const char* what = ranks == 0 ? "ranks" : microbatches == 0 ? "microbatches" : "chunks";
    throw ScheduleError(fmt::format("{}: there are 0 {}. Use 1 or more.", name, what));
  }
  if (microbatches > kMostStageMicrobatches / ranks / chunks) {
    throw ScheduleError(fmt::format(
        "{}: ranks ({}) times stages per rank ({}) times microbatches ({}) is too many. Keep it to {} or less.", name,
        ranks, chunks, microbatches, kMostStageMicrobatches));
  }
  return {std::string(name), std::vector<std::vector<Action>>(ranks)};
}

std::vector<Action> every_microbatch(size_t stage, ActionKind kind, size_t microbatches) {
  std::vector<Action> actions;
  actions.reserve(microbatches);
  for (size_t microbatch = 0; microbatch < microbatches; ++microbatch) actions.push_back({stage, kind, microbatch});
  return actions;
}

/// `lead` forwards, then a forward and a backward in turn, then the remaining backwards.
std::vector<Action> alternate(const std::vector<Action>& forwards, const std::vector<Action>& backwards, size_t lead) {
  std::vector<Action> row;
  row.reserve(forwards.size() + backwards.size());
  size_t started = 0;
  for (size_t finished = 0; finished < backwards.size(); ++finished) {
    while (started < forwards.size() && started <= finished + lead) row.push_back(forwards[started++]);
    row.push_back(backwards[finished]);
  }
  return row;
}

std::vector<Action> single_stage_row(size_t stage, size_t microbatches, ActionKind backward, size_t lead) {
  return alternate(every_microbatch(stage, kForward, microbatches), every_microbatch(stage, backward, microbatches),
                   lead);
}

/// Interleaving takes the microbatches through a rank's chunks in rounds; this is one rank's row, for `rounds` of
/// nearly equal size.
std::vector<Action> interleaved_row(size_t rank, size_t ranks, size_t microbatches, size_t chunks, size_t rounds) {
  std::vector<Action> forwards;
  std::vector<Action> backwards;
  for (size_t round = 0; round < rounds; ++round) {
    for (size_t chunk = 0; chunk < chunks; ++chunk) {
      for (size_t microbatch = round * microbatches / rounds; microbatch < (round + 1) * microbatches / rounds;
           ++microbatch) {
        forwards.push_back({chunk * ranks + rank, kForward, microbatch});
        backwards.push_back({(chunks - 1 - chunk) * ranks + rank, kBackward, microbatch});
      }
    }
  }
  // The first term is the lead that keeps the rank busy. The second, Megatron's, leaves slack for transfers and
  // uneven stages.
  const size_t largest_round = (microbatches + rounds - 1) / rounds;
  const size_t later_ranks = ranks - 1 - rank;
  return alternate(forwards, backwards,
                   std::max((chunks - 1) * largest_round + later_ranks, (chunks - 1) * ranks + 2 * later_ranks));
}

struct Generator {
  std::string_view name;
  size_t stages_per_rank;  ///< 0: as many as the chunks
  Schedule (*generate)(size_t ranks, size_t microbatches, size_t chunks);
};

template <Schedule (*Generate)(size_t, size_t)>
Schedule without_chunks(size_t ranks, size_t microbatches, size_t /*chunks*/) {
  return Generate(ranks, microbatches);
}

constexpr std::array<Generator, 7> kGenerators{{{"gpipe", 1, without_chunks<gpipe>},
                                                {"1f1b", 1, without_chunks<one_f_one_b>},
                                                {"interleaved", 0, interleaved},
                                                {"zb-h1", 1, without_chunks<zb_h1>},
                                                {"zb-v", 2, without_chunks<zb_v>},
                                                {"v-half", 2, without_chunks<v_half>},
                                                {"breadth-first", 0, breadth_first}}};

const Generator& find_generator(std::string_view name) {
  const auto found = std::ranges::find(kGenerators, name, &Generator::name);
  if (found != kGenerators.end()) return *found;
  throw ScheduleError(
      fmt::format("{}: no built-in schedule has this name. Use one of {}.", name, fmt::join(schedule_names(), ", ")));
}

}  // namespace

Schedule gpipe(size_t ranks, size_t microbatches) {
  Schedule schedule = blank("gpipe", ranks, microbatches);
  for (size_t rank = 0; rank < ranks; ++rank) {
    schedule.actions[rank] = single_stage_row(rank, microbatches, kBackward, microbatches);
  }
  return schedule;
}

Schedule one_f_one_b(size_t ranks, size_t microbatches) {
  Schedule schedule = blank("1f1b", ranks, microbatches);
  for (size_t rank = 0; rank < ranks; ++rank) {
    schedule.actions[rank] = single_stage_row(rank, microbatches, kBackward, ranks - 1 - rank);
  }
  return schedule;
}

Schedule interleaved(size_t ranks, size_t microbatches, size_t chunks) {
  Schedule schedule = blank("interleaved", ranks, microbatches, chunks);
  if (chunks == 1) return {schedule.name, one_f_one_b(ranks, microbatches).actions};
  // A round shorter than the ranks leaves them idle, so the remainder is spread over the full rounds if the memory
  // bound has room for that. If not, it forms a short last round.
  size_t rounds = std::max<size_t>(1, microbatches / ranks);
  size_t planned = microbatches;
  if (microbatches > rounds * (ranks + (ranks - 1) / (chunks - 1))) planned = ++rounds * ranks;
  for (size_t rank = 0; rank < ranks; ++rank) {
    schedule.actions[rank] = interleaved_row(rank, ranks, planned, chunks, rounds);
  }
  return truncated(schedule, microbatches);
}

Schedule breadth_first(size_t ranks, size_t microbatches, size_t chunks) {
  Schedule schedule = blank("breadth-first", ranks, microbatches, chunks);
  const size_t rounds = (microbatches - 1) / (4 * ranks) + 1;
  for (size_t rank = 0; rank < ranks; ++rank) {
    schedule.actions[rank] = interleaved_row(rank, ranks, microbatches, chunks, rounds);
  }
  return schedule;
}

Schedule zb_h1(size_t ranks, size_t microbatches) {
  Schedule schedule = blank("zb-h1", ranks, microbatches);
  for (size_t rank = 0; rank < ranks; ++rank) {
    std::vector<Action>& row = schedule.actions[rank];
    size_t weights = 0;
    for (const Action& action : single_stage_row(rank, microbatches, kInput, ranks - 1 - rank)) {
      row.push_back(action);
      if (action.kind == kInput && action.microbatch >= rank) row.push_back({rank, kWeight, weights++});
    }
    while (weights < microbatches) row.push_back({rank, kWeight, weights++});
  }
  return schedule;
}

Schedule zb_v(size_t ranks, size_t microbatches) {
  const VShape shape{.down = 4, .up = 2, .turns = {1, 1, 1}, .most_held = 2 * ranks, .drain_after = 2};
  return v_shape(blank("zb-v", ranks, microbatches, 2), microbatches, shape);
}

Schedule v_half(size_t ranks, size_t microbatches) {
  const size_t loss_turn = ranks % 2 == 0 ? 4 : 1;
  const VShape shape{
      .down = 2, .up = 1, .turns = {1, loss_turn, 2}, .most_held = 2 * (ranks / 2 + 1), .drain_after = 1};
  return v_shape(blank("v-half", ranks, microbatches, 2), microbatches, shape);
}

Schedule forward_only(const std::vector<size_t>& placement, size_t microbatches) {
  Schedule schedule{"forward only", std::vector<std::vector<Action>>(std::ranges::max(placement) + 1)};
  for (size_t wave = 0; wave + 1 < placement.size() + microbatches; ++wave) {
    for (size_t stage = 0; stage < placement.size() && stage <= wave; ++stage) {
      if (wave - stage < microbatches) schedule.actions[placement[stage]].push_back({stage, kForward, wave - stage});
    }
  }
  return schedule;
}

std::vector<std::string> schedule_names() {
  std::vector<std::string> names;
  names.reserve(kGenerators.size());
  for (const Generator& generator : kGenerators) names.emplace_back(generator.name);
  return names;
}

bool has_chunks(std::string_view name) { return find_generator(name).stages_per_rank == 0; }

size_t stages_per_rank(std::string_view name, size_t chunks) {
  const size_t fixed = find_generator(name).stages_per_rank;
  return fixed == 0 ? chunks : fixed;
}

Schedule make_schedule(std::string_view name, size_t ranks, size_t microbatches, size_t chunks) {
  return find_generator(name).generate(ranks, microbatches, chunks);
}

}  // namespace stagecoach
