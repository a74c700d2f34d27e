#include "snapshot/shared_weights.h"

#include <numeric>

#include "base/architecture.h"
#include "comm/collectives.h"

namespace stagecoach {
namespace {

constexpr Purpose kExportPurpose{"the weights to export"};
/// An NFS client may write back a whole page for a part of it. So a rank writes only the whole pages of a layer, and
/// leaves its ragged ends to rank 0. Some Arm kernels have the larger pages.
constexpr size_t kPageBytes = (kArm ? 64 : 4) * kKiB;

struct RaggedEnds {
  std::vector<Range> places;
  std::vector<std::byte> bytes;
};

void write_whole_pages(File& file, Range place, const Layer& layer, const Worker& worker, const WeightStream& stream,
                       RaggedEnds& ends) {
  const size_t first = std::min(ceil_div(place.begin, kPageBytes) * kPageBytes, place.end);
  const Range pages{first, std::max(first, place.end / kPageBytes * kPageBytes)};

  size_t at = place.begin;
  stream.write(layer, worker.workspace(), [&](std::span<const std::byte> piece) {
    for (const Range region : {Range{place.begin, pages.begin}, pages, Range{pages.end, place.end}}) {
      const Range some = common_part(region, {at, at + piece.size()});
      if (some.size() == 0) continue;
      const std::span<const std::byte> bytes = piece.subspan(some.begin - at, some.size());
      if (region == pages) {
        file.write(some.begin, bytes);
        continue;
      }
      ends.places.push_back(some);
      ends.bytes.insert(ends.bytes.end(), bytes.begin(), bytes.end());
    }
    at += piece.size();
  });
}

}  // namespace

void write_weights_together(World& world, const Worker& worker, const WeightStream& stream, std::string path,
                            std::span<const PassedTensor> passed) {
  const Model& model = worker.model();
  std::vector<size_t> starts{0};
  if (world.is_root()) {
    File file = File::create(path);
    file.append(stream.header(model, passed));
    starts.front() = file.size();
    for (const auto& layer : model.layers()) {
      const std::vector<size_t> sizes = stream.piece_sizes(*layer);
      starts.push_back(std::accumulate(sizes.begin(), sizes.end(), starts.back()));
    }
    fs::resize_file(path, starts.back());
  }
  broadcast_list(world, path, kExportPurpose);
  broadcast_list(world, starts, kExportPurpose);

  RaggedEnds ends;
  File file = File::open_to_update(path);
  for (const Layer* layer : worker.layers()) {
    // Replicas take turns by blocks.
    const size_t index = layer->index();
    if (index / 2 % worker.mesh().replicas() != worker.replica()) continue;
    write_whole_pages(file, {starts[index], starts[index + 1]}, *layer, worker, stream, ends);
  }
  file.sync();
  const auto places = gather_lists(world, ends.places, kExportPurpose);
  const auto bytes = gather_lists(world, ends.bytes, kExportPurpose);
  if (!world.is_root()) return;

  for (size_t rank = 0; rank < world.size(); ++rank) {
    std::span<const std::byte> rest = bytes[rank];
    for (const Range place : places[rank]) {
      file.write(place.begin, rest.first(place.size()));
      rest = rest.subspan(place.size());
    }
  }
  for (const PassedTensor& tensor : passed) {
    tensor.copy([&](std::span<const std::byte> piece) {
      file.write(starts.back(), piece);
      starts.back() += piece.size();
    });
  }
  file.sync();
}

}  // namespace stagecoach
