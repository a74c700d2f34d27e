#include "tasks/preferences/reference.h"

#include "base/hash.h"
#include "base/progress_bar.h"
#include "base/publish.h"
#include "comm/collectives.h"
#include "runtime/batch_loader.h"
#include "tasks/preferences/objective.h"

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

std::vector<double> measure_reference(const Preparation& run, const SharedData& data, const ReferenceRequest& request) {
  constexpr double kSecondsBetweenSaves = 60;
  std::vector<double> reference(run.world.is_root() ? data.samples : 0);
  size_t measured = read_cache(request, reference);
  broadcast(run.world, measured, {"the reference's log-probabilities"});
  if (measured >= request.count) return reference;

  BatchLoader loader(run.world, data, request.order);
  const StepSizes sizes = data.held_out ? run.sizes.validation() : run.sizes;
  ProgressBar progress(run.console, "reference", measured, request.count);
  for (Stopwatch unsaved; measured < request.count && !run.stops();) {
    const Batch& batch = loader.batch_at(measured, sizes, run.worker);
    PreferenceObjective objective(1, std::vector<double>(batch.samples()));
    run.worker.evaluate(batch, objective);
    objective.combine(run.world);
    for (size_t pair = 0; pair < batch.sample_indices.size(); ++pair) {
      reference[batch.sample_indices[pair]] = objective.log_ratios()[pair];
    }
    measured += batch.samples();
    progress.reach(measured);
    if (unsaved.seconds() < kSecondsBetweenSaves) continue;
    write_cache(request, measured, reference);
    unsaved = {};
  }
  write_cache(request, measured, reference);
  return reference;
}

}  // namespace stagecoach
