#pragma once

#include <optional>
#include <vector>

#include "memory/saved_segment.h"

namespace stagecoach {

/// One microbatch at one stage. A copy has its own tensors.
struct Microbatch {
  explicit Microbatch(size_t id) : id(id) {}

  size_t id;
  /// Token ids on the first stage. The forward takes it.
  std::optional<Tensor> input;
  /// The last stage makes none.
  std::optional<Tensor> output;
  /// The backward takes it. The last stage needs none.
  std::optional<Tensor> grad_output;
  /// The first stage makes none.
  std::optional<Tensor> grad_input;
  /// Only on a stage with some of the head, and not in a tree, which has its own targets.
  std::optional<Tensor> labels;

  /// A view of the step's batch.
  Sequences sequences;
  /// On the last stage: the sum over its targets.
  double loss = 0;

  /// Beside the tapes, which point to it: a microbatch of a model that has any must not move while it is in flight.
  CarriedTensors carried;
  std::vector<SavedSegment> saved;
  /// How many of `saved` have run forward and not yet backward.
  size_t depth = 0;
};

}  // namespace stagecoach
