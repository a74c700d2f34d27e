#include "runtime/weights_hash.h"

#include "comm/collectives.h"

namespace stagecoach {
namespace {

constexpr Purpose kHashPurpose{"the weights' hashes"};

/// On the rank of its first slice, to which the others send their rows: what the head in one slice would have.
std::uint64_t hash_sliced_head(World& world, const Model& model, const Layout& layout, BufferPool* pool) {
  const size_t hashing = layout.rank_of_layer(model.head_layers().front()->index());
  Hasher hasher;
  for (const auto& slice : model.head_layers()) {
    const size_t owner = layout.rank_of_layer(slice->index());
    if (world.rank() != owner && world.rank() != hashing) continue;
    for (const Parameter& parameter : slice->parameters()) {
      const auto [rows, cols, dtype] = parameter.shape;
      const size_t at_once = ceil_div(kMiB, cols * size_of(dtype));
      for (size_t row = 0; row < rows; row += at_once) {
        const Range some = run_from(row, at_once, rows);
        Tensor scratch;
        std::span<const std::byte> bytes;
        if (world.rank() == owner) {
          const AnyMatrix held = parameter.read_rows(some, scratch, pool);
          bytes = {held.data, held.row(held.rows)};
          if (owner != hashing) world.wait(world.send(bytes, hashing, kCollectiveTag, kHashPurpose));
        } else {
          scratch = Tensor({some.size(), cols, dtype}, pool);
          world.wait(world.receive(scratch.bytes(), owner, kCollectiveTag, kHashPurpose));
          bytes = scratch.bytes();
        }
        if (world.rank() == hashing) hasher.add(bytes);
      }
    }
  }
  return hasher.value();
}

}  // namespace

std::uint64_t hash_over_ranks(World& world, const Model& model, const Layout& layout, const Workspace& workspace,
                              bool adapters) {
  std::vector<std::uint64_t> hashes(model.spec().layers());
  // A head in slices has no adapter.
  const bool sliced = layout.head_slices > 1 && !adapters;
  std::vector<size_t> mine = layout.layers_on(world.rank());
  std::erase_if(mine, [&](size_t layer) { return layer + (sliced ? 1 : 0) >= hashes.size(); });
  workspace.threads.for_each(mine.size(), [&](size_t index, size_t) {
    hashes[mine[index]] = hash_weights(*model.layers()[mine[index]], adapters);
  });
  if (sliced) hashes.back() = hash_sliced_head(world, model, layout, workspace.pool);

  const auto all = gather_lists(world, hashes, kHashPurpose);
  for (size_t layer = 0; layer < hashes.size() && world.is_root(); ++layer) {
    hashes[layer] = all[layout.rank_of_layer(layer)][layer];
  }
  std::uint64_t hash = combine_hashes(hashes);
  broadcast(world, hash, kHashPurpose);
  return hash;
}

}  // namespace stagecoach
