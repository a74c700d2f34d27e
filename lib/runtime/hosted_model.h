#pragma once

#include "formats/model_source.h"

namespace stagecoach {

/// How one process holds a model that it does not train.
struct ModelHosting {
  size_t threads = 1;
  Engines engines{};
  size_t base_bits = 0;
  /// 0 for the host's memory.
  size_t budget_bytes = 0;
  /// Those that it holds, unless that is all.
  std::optional<Range> layers{};

  ModelOptions options(const ModelSource& source) const;
};

/// A model's layers in this process.
struct HostedModel {
  /// `source` must outlive it. Throws an `InputError` if the weights do not fit the budget.
  /// `seed` fixes random weights.
  HostedModel(const ModelSource& source, const ModelHosting& hosting, std::uint64_t seed);

  Workspace workspace() { return {threads, &activations}; }

  const ModelSource& source;
  Threads threads;
  size_t budget_bytes;
  BufferPool weights;
  BufferPool activations;
  Model model;
};

/// The longest text, with its prompt, that it can write.
inline size_t generation_positions(const ModelSource& source) { return std::min(source.most_positions(), 32 * kKiB); }

}  // namespace stagecoach
