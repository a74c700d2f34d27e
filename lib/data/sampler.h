#pragma once

#include <cstdint>
#include <vector>

#include "base/random.h"
#include "data/batch.h"
#include "data/dataset.h"
#include "data/sharing.h"

namespace stagecoach {

/// Chooses each step's samples. A batch depends on the arguments alone, so a position is all that a resume needs.
class Sampler {
 public:
  /// `dataset` must outlive the sampler.
  Sampler(const Dataset& dataset, bool shuffle, std::uint64_t seed);

  /// `position` counts samples from the run's start, across epochs. A batch stops at its epoch's end, and at
  /// that of a source that is scored, so it may be short. It has ceil(sequences / microbatch_size) microbatches of at
  /// most that size: in order for plain text, and balanced by tokens for examples. Allocates only for a batch of more
  /// sequences than before. Both sizes count a preference as one.
  void fill(size_t position, size_t batch_size, size_t microbatch_size, Batch& batch);
  /// The same for examples, with the batch's `trees`. Only the tokens that an example does not share are balanced.
  void fill(size_t position, size_t batch_size, size_t microbatch_size, const Sharing& sharing, Batch& batch);

  /// The index of the sample that a run takes at `position`.
  size_t sample_at(size_t position) const;

 private:
  struct Load {
    size_t tokens = 0;
    size_t sequences = 0;
  };

  /// Returns how many it read.
  size_t read_in_order(size_t position, size_t batch_size, size_t microbatch_size, Batch& batch);
  std::span<const Token> tokens_of(size_t sample) const;
  // These choose a microbatch for each sample of `unbalanced_`.
  void balance(size_t microbatch_size, FunctionRef<size_t(size_t sample)> weight);
  void keep_neighbours(std::span<const size_t> sorted, size_t microbatch_size);
  /// Writes the samples in the order of their microbatches.
  void deal(Batch& batch);

  const Dataset* dataset_;
  bool shuffle_;
  RandomKey key_;

  Sample sample_;
  Batch unbalanced_;
  /// A sample is one sequence until it is dealt. These are the `Sample::cuts` of all, end to end.
  std::vector<size_t> cuts_;
  std::vector<size_t> order_;
  std::vector<size_t> microbatch_of_;
  std::vector<Load> loads_;
};

}  // namespace stagecoach
