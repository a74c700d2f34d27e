#pragma once

#include "pipeline/executor.h"
#include "schedules/generators.h"
#include "schedules/pieces.h"
#include "support/models.h"

namespace stagecoach::test {

/// The oracle's batches.
inline constexpr size_t kSequences = 7;
inline constexpr size_t kSeqLen = 19;

/// Adds a sequence that predicts each of `bytes` from `first_target` on.
inline void add_sequence(Batch& batch, std::string_view bytes, size_t first_target, size_t microbatch_size) {
  if (batch.offsets.empty()) batch.offsets = batch.microbatch_starts = {0};
  for (size_t index = 1; index < bytes.size(); ++index) {
    batch.tokens.push_back(static_cast<unsigned char>(bytes[index - 1]));
    batch.labels.push_back(index < first_target ? kNoTarget : static_cast<unsigned char>(bytes[index]));
  }
  if (batch.sequences() % microbatch_size == 0) batch.microbatch_starts.push_back(0);
  batch.offsets.push_back(batch.tokens.size());
  batch.microbatch_starts.back() = batch.sequences();
}

inline Batch text_batch(size_t microbatch_size, size_t sequences = kSequences, size_t seq_len = kSeqLen) {
  const std::string text = read_bytes(oracle("text.txt"), kMiB);
  Batch batch;
  for (size_t index = 0; index < sequences; ++index) {
    add_sequence(batch, text.substr(index * seq_len, seq_len + 1), 1, microbatch_size);
  }
  return batch;
}

/// How one rank runs a step.
struct Split {
  std::string schedule = "1f1b";
  size_t chunks = 2;
  RecomputedLayers recomputed{};
  size_t threads = 1;
  /// As `Schedule::pieces`.
  size_t pieces = 1;
};

/// A whole pipeline on one rank, with its stages cut evenly.
struct Rig {
  Rig(const Model& model, const Split& split, size_t microbatches)
      : schedule(make_schedule(split.schedule, 1, places_for(microbatches, split.pieces), split.chunks)),
        executor(world, model, layout(model, split), {Threads(split.threads), &pool}) {
    schedule.pieces = split.pieces;
  }

  Layout layout(const Model& model, const Split& split) const {
    Layout cut{{}, schedule.placement(), split.recomputed, model.options().head_slices};
    for (size_t stage = 0; stage < schedule.stages(); ++stage) {
      cut.stages.push_back(share(model.layers().size(), schedule.stages(), stage));
    }
    return cut;
  }

  /// Adds to the gradients, and returns the mean loss.
  double train(const Batch& batch, Dropout dropout = {}) {
    Pass pass{batch, {0, batch.microbatches()}, true, dropout, in_rounds};
    pass.tree = batch.trees.empty() ? nullptr : batch.trees.data();
    return ratio(executor.run(schedule, pass), batch.targets());
  }

  bool in_rounds = false;
  World world;
  BufferPool pool;
  Schedule schedule;
  Executor executor;
};

/// All the gradients end to end. The model's are zero afterwards.
inline std::vector<float> take_gradients(const LoadedModel& model) {
  std::vector<float> all;
  model.for_each_parameter([&](Parameter& parameter) {
    const std::span<float> gradient = parameter.gradient.floats();
    all.insert(all.end(), gradient.begin(), gradient.end());
    std::ranges::fill(gradient, 0.0F);
  });
  return all;
}

}  // namespace stagecoach::test
