#include "runtime/decoding/cache_room.h"

#include "base/error.h"
#include "base/units.h"
#include "comm/collectives.h"
#include "plan/decoding_layout.h"

namespace stagecoach {

CacheRoom::CacheRoom(World& world, DecodingStages& stages, Generator& generator, std::optional<size_t> free_bytes) {
  // One token shows what the layers keep whatever the length, such as a recurrent state.
  const Generator::Sequence probe = generator.open();
  if (stages.leads() && free_bytes) {
    generator.append(probe, std::array{Token{0}});
    generator.next_rows();
  }
  generator.pause();

  const ModelSpec& spec = stages.model().spec();
  OnRank mine{free_bytes.value_or(SIZE_MAX / 2),
              stages.cache_bytes() + (stages.leads() ? float_bytes(1, spec.vocab_size) : 0), 0};
  for (size_t layer = 0; layer < spec.layers(); ++layer) {
    mine.token_bytes += stages.holds(layer) ? cached_token_bytes(spec, layer) : 0;
  }
  generator.close(probe);
  generator.pause();
  gather(world, mine, ranks_, {"the room for the KV cache"});
  broadcast_list(world, ranks_, {"the room for the KV cache"});
}

double CacheRoom::share_of(size_t length) const {
  double most = ranks_.empty() ? 1 : 0;
  // Half is left for the activations, and for the gaps that growing caches leave.
  for (const OnRank& rank : ranks_) most = std::max(most, ratio(2 * rank.bytes_for(length), rank.free_bytes + 1));
  return most;
}

void CacheRoom::require(size_t length, std::string_view what, std::string_view flag) const {
  size_t missing = 0;
  for (const OnRank& rank : ranks_) {
    const size_t needed = rank.bytes_for(length) * 5 / 4;
    missing = std::max(missing, needed - std::min(needed, rank.free_bytes));
  }
  if (missing == 0) return;
  throw InputError("with the KV cache of {}, the job takes about {} more than --memory-budget. Raise it, or lower {}.",
                   what, format_bytes(missing), flag);
}

}  // namespace stagecoach
