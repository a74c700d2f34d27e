#include "runtime/shared_model.h"

#include <numeric>

#include "base/error.h"
#include "cluster/agreement.h"
#include "comm/collectives.h"

namespace stagecoach {

ModelSource find_model(World& world, const Console& console, ModelSettings settings) {
  // Rank 0 goes first, so that it does the downloading and shows the progress.
  constexpr Purpose kPurpose{"the model's files"};
  if (!world.is_root()) barrier(world, kPurpose);
  // The others compare their files with rank 0's.
  settings.rules.checks_bases = settings.rules.checks_bases && world.is_root();
  ModelSource source = settings.find(console.notes());
  if (world.is_root()) barrier(world, kPurpose);
  console.warn_of(source.warnings);
  require_same(world, "the model " + settings.name, std::to_string(source.fingerprint()));
  return source;
}

void require_same_model(World& world, const ModelSource& source) {
  const Model outline(source.spec, {});
  std::vector<size_t> layers(outline.layers().size());
  std::iota(layers.begin(), layers.end(), 0);
  require_same_weights(world, source, outline, layers);
}

void require_same_weights(World& world, const ModelSource& source, const Model& model, std::span<const size_t> layers) {
  constexpr Purpose kPurpose{"the hashes of the model's files"};
  const std::string mine =
      (source.weights ? source.weights->identity() : "") + (source.adapter ? source.adapter->identity() : "");
  const std::vector<std::string> all = exchange_lists(world, mine, kPurpose);
  if (std::ranges::count(all, mine) == std::ssize(all)) return;
  std::vector<std::uint64_t> hashes;
  for (const auto& layer : model.layers()) hashes.push_back(world.is_root() ? source.hash_of(*layer) : 0);
  broadcast_list(world, hashes, kPurpose);
  if (mine == all.front()) return;
  for (const size_t index : layers) {
    if (source.hash_of(*model.layers()[index]) == hashes[index]) continue;
    throw InputError("the model {} differs from rank 0's, in the layer \"{}\". Every rank needs the same.", source.name,
                     layer_name(source.spec, index));
  }
}

}  // namespace stagecoach
