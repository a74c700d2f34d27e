#include "cli/ranks_option.h"

#include "base/console.h"
#include "base/error.h"
#include "base/units.h"
#include "comm/transport.h"

namespace stagecoach {

Option ranks_option(const Command& command) {
  return {"ranks", "auto|N",
          fmt::format("Start so many ranks on this host, without mpirun. auto is {}. Default: 1.",
                      command.choose_ranks ? "the number that is predicted to be fastest" : "one for each replica"),
          [](Arg a) { rank_count(a); }};
}

std::optional<size_t> rank_count(Arg value) {
  if (value.text() == "auto") return std::nullopt;
  if (!parse_count(value.text())) value.refuse("auto, or a number of ranks");
  return value.count(1, 65536);
}

size_t ranks_to_start(const Command& command, World& world, GivenOptions& given) {
  if (!command.on_every_rank || !given.contains("ranks")) return 1;
  const std::optional<size_t> count = rank_count({"ranks", "auto|N", given.extract("ranks").mapped()});
  if (Transport::launched()) {
    if (count && *count != world.size()) {
      Console(world.is_root())
          .warn(fmt::format("--ranks {} is ignored, since the launcher started {}.", *count,
                            plural(world.size(), "rank")));
    }
    return 1;
  }
  // Each rank takes tens of megabytes before it can refuse anything.
  if (const size_t most = 8 * available_cores(); count > most) {
    throw InputError("--ranks {} is too many for this host's {}. Give auto, or at most {}.", count.value_or(0),
                     plural(available_cores(), "core"), most);
  }
  if (count) return *count;
  if (command.choose_ranks) return command.choose_ranks(world, given);
  return given.contains("replicas") ? Argument("replicas", "N", given.at("replicas")).count() : 1;
}

}  // namespace stagecoach
