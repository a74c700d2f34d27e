#pragma once

#include "formats/model_source.h"
#include "text/tokenizer.h"

namespace stagecoach {

/// How one process holds a whole model.
struct ModelHosting {
  size_t threads = 1;
  Precision precision = Precision::kF32;
  size_t base_bits = 0;
  /// 0 for the host's memory.
  size_t budget_bytes = 0;
};

/// All of a model's layers in this process, and what writing text needs beside them.
struct WholeModel {
  /// `source` must outlive it. Throws an `InputError` if the weights do not fit the budget.
  /// `seed` fixes random weights.
  WholeModel(const ModelSource& source, const ModelHosting& hosting, std::uint64_t seed);

  Workspace workspace() { return {threads, &activations}; }

  const ModelSource& source;
  Threads threads;
  size_t budget_bytes;
  Tokenizer tokenizer;
  BufferPool weights;
  BufferPool activations;
  Model model;
  std::vector<Token> stop_tokens;
};

/// The longest text, with its prompt, that it can write.
inline size_t generation_positions(const ModelSource& source) { return std::min(source.most_positions(), 32 * kKiB); }

}  // namespace stagecoach
