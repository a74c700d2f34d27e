#pragma once

#include <future>

#include "data/sampler.h"
#include "runtime/shared_data.h"
#include "runtime/worker.h"

namespace stagecoach {

/// The order in which a run takes its samples.
struct SampleOrder {
  bool shuffle = false;
  std::uint64_t seed = 0;
};

/// Rank 0 reads the batches, so the data need be on its host only. Every rank learns a batch's sizes, and only the
/// first stage and those of the head get the tokens and labels of their own replica. If the batch has trees, every rank
/// gets its replica's tree instead.
class BatchLoader {
 public:
  BatchLoader(World& world, const SharedData& data, SampleOrder order = {});

  /// As `Sampler::fill`. The batch lasts until the next call.
  const Batch& batch_at(size_t position, const StepSizes& sizes, const Worker& worker);
  /// Starts reading the batch that is likely to be asked for next.
  void read_ahead(size_t position, const StepSizes& sizes);

 private:
  /// A position, and the sizes of a batch and a microbatch.
  using Order = std::array<size_t, 3>;

  void read(size_t position, const StepSizes& sizes, Batch& batch);
  void share_sizes();
  void deal(const Worker& worker);
  void deal_trees(const Mesh& mesh);

  World& world_;

  std::optional<Sampler> sampler_;
  Batch batch_;
  std::vector<size_t> outline_;
  Batch ahead_;
  Order ahead_order_{};
  std::future<void> reading_;
};

}  // namespace stagecoach
