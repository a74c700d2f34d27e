#pragma once

#include "formats/model_source.h"
#include "model/sampling.h"
#include "text/tokenizer.h"

namespace stagecoach {

struct CompletionSettings {
  size_t max_tokens = 128;
  Sampling sampling{.temperature = 1, .top_k = 50};
  std::uint64_t seed = 0;
  size_t threads = 1;
  Precision precision = Precision::kF32;
  size_t base_bits = 0;
  /// 0 for the host's memory.
  size_t budget_bytes = 0;
};

/// All of a model's layers in this process, and what writing text needs beside them.
struct WholeModel {
  /// `source` must outlive it. Throws an `InputError` if the weights do not fit the budget.
  WholeModel(const ModelSource& source, CompletionSettings settings);

  Workspace workspace() { return {Threads(settings.threads), &activations}; }

  const ModelSource& source;
  CompletionSettings settings;
  Tokenizer tokenizer;
  BufferPool weights;
  BufferPool activations;
  Model model;
  std::vector<Token> stop_tokens;
};

/// The longest text, with its prompt, that it can write.
inline size_t generation_positions(const ModelSource& source) { return std::min(source.most_positions(), 32 * kKiB); }

}  // namespace stagecoach
