#pragma once

#include "base/console.h"
#include "comm/world.h"
#include "data/dataset.h"
#include "formats/model_source.h"

namespace stagecoach {

/// Data that rank 0 reads for all.
struct SharedData {
  /// Null on the other ranks.
  std::unique_ptr<Dataset> dataset;

  // These are known everywhere. There are no samples if no files were given.
  size_t samples = 0;
  DataProfile profile;
  /// It is the validation set.
  bool held_out = false;

  size_t sequences() const { return samples * std::max<size_t>(profile.examples, 1); }
};

/// `options`, for this model's tokenizer and vocabulary, and with what it remembers.
DataOptions with_model(DataOptions options, const ModelSource& source, const Framing& framing);
inline DataOptions with_model(DataOptions options, const ModelSource& source) {
  return with_model(std::move(options), source, source.framing);
}

/// Says what the reading of such `options` takes from the model's stagecoach.json, if anything.
void note_framing(const Console& console, const DataOptions& options);

/// Every rank calls it, and rank 0 passes the dataset.
SharedData share_dataset(World& world, std::unique_ptr<Dataset> dataset, size_t seq_len);

/// Those of a classifier's data, and the same on every rank.
LabelScheme labels_of(const Dataset& data);
LabelScheme share_labels(World& world, const SharedData& data);

/// Takes what `split_dataset` holds out of `data`, and returns it.
SharedData hold_out(World& world, SharedData& data, double size, const DataOptions& options, std::uint64_t seed);

}  // namespace stagecoach
