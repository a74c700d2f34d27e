#pragma once

#include "formats/model_source.h"
#include "text/tokenizer.h"

namespace stagecoach {

/// How one process holds a whole model.
struct ModelHosting {
  size_t threads = 1;
  Engines engines{};
  size_t base_bits = 0;
  /// 0 for the host's memory.
  size_t budget_bytes = 0;
};

/// All of a model's layers in this process.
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

/// The same, with what writing text needs beside them.
struct WholeModel : HostedModel {
  /// Reading the tokenizer takes much memory for a moment, so that comes before the weights.
  WholeModel(const ModelSource& source, const ModelHosting& hosting, std::uint64_t seed)
      : WholeModel(Tokenizer::load(source.folder, source.spec.vocab_size), source, hosting, seed) {}

  Tokenizer tokenizer;
  std::vector<Token> stop_tokens;

 private:
  WholeModel(Tokenizer loaded, const ModelSource& source, const ModelHosting& hosting, std::uint64_t seed);
};

/// The longest text, with its prompt, that it can write.
inline size_t generation_positions(const ModelSource& source) { return std::min(source.most_positions(), 32 * kKiB); }

}  // namespace stagecoach
