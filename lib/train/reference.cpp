#include "train/reference.h"

#include "base/hash.h"
#include "base/progress_bar.h"
#include "base/publish.h"
#include "comm/collectives.h"
#include "train/batch_loader.h"

namespace stagecoach {
namespace {

/// The cache is this, and then a double for each pair.
struct CacheHeader {
  std::uint64_t measured = 0;
  std::uint64_t checksum = 0;
};

CacheHeader header_for(const ReferenceRequest& request, size_t measured, std::span<const double> reference) {
  return {measured, hash_text(fmt::format("{} {} {}", request.key, measured, hash_bytes(std::as_bytes(reference))))};
}

/// Returns how many it has. One that is damaged, or of another run, has none.
size_t read_cache(const ReferenceRequest& request, std::span<double> reference) {
  if (request.cache.empty() || !is_there(request.cache)) return 0;
  const File file = File::open(request.cache);
  CacheHeader header;
  if (file.size() != sizeof(header) + reference.size_bytes()) return 0;
  file.read(0, std::as_writable_bytes(std::span(&header, 1)));
  file.read(sizeof(header), std::as_writable_bytes(reference));
  if (header.checksum == header_for(request, header.measured, reference).checksum) return header.measured;
  std::ranges::fill(reference, 0);
  return 0;
}

void write_cache(const ReferenceRequest& request, size_t measured, std::span<const double> reference) {
  if (request.cache.empty() || reference.empty()) return;
  const CacheHeader header = header_for(request, measured, reference);
  publish_file(request.cache, [&](File& file) {
    file.append(std::as_bytes(std::span(&header, 1)));
    file.append(std::as_bytes(reference));
  });
}

}  // namespace

void measure_reference(World& world, const Console& console, Worker& worker, SharedData& data, const StepSizes& sizes,
                       const ReferenceRequest& request) {
  constexpr double kSecondsBetweenSaves = 60;
  size_t measured = 0;
  if (world.is_root()) {
    data.reference.assign(data.samples, 0);
    measured = read_cache(request, data.reference);
  }
  broadcast(world, measured, {"the reference's log-probabilities"});
  if (measured >= request.count) return;

  BatchLoader loader(world, data, request.shuffle, request.seed);
  ProgressBar progress(console, "reference", measured, request.count);
  for (Stopwatch unsaved; measured < request.count;) {
    const Batch& batch = loader.batch_at(measured, sizes, worker);
    worker.evaluate(batch);
    for (size_t pair = 0; pair < batch.pairs.size() && world.is_root(); ++pair) {
      data.reference[batch.pairs[pair].sample] = worker.log_ratios()[pair];
    }
    measured += batch.samples();
    progress.reach(measured);
    if (measured < request.count && unsaved.seconds() < kSecondsBetweenSaves) continue;
    write_cache(request, measured, data.reference);
    unsaved = {};
  }
}

}  // namespace stagecoach
