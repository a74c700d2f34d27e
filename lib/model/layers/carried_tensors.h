#pragma once

#include <vector>

#include "model/spec.h"
#include "tensor/workspace.h"

namespace stagecoach {

/// One microbatch's tensors of `ModelSpec::carried` on one stage, by their index there, and their gradients. They are
/// on no tape, so a checkpoint leaves them alone. At a stage's edge, those that cross it follow the residual stream as
/// further columns:
///
///   [ stream | carried 3 | carried 4 | carried 7 ]
class CarriedTensors {
 public:
  enum class Part { kValues, kGradients };

  Tensor& value(size_t index) { return at(Part::kValues, index); }
  /// Readers add in the backward's order, from the last layer down, so the sum has the same bits under any partition.
  void add_gradient(const Workspace& workspace, size_t index, ConstMatrix grad);
  /// For the maker. Empty if no reader has added any.
  Tensor take_gradient(size_t index) { return std::move(at(Part::kGradients, index)); }

  /// What crosses the edge before `layer`, from the stream alone, and the reverse.
  Tensor joined(const Workspace& workspace, const ModelSpec& spec, size_t layer, Part part, Tensor stream);
  Tensor split(const Workspace& workspace, const ModelSpec& spec, size_t layer, Part part, Tensor edge);

  /// Frees all but the values that these layers read.
  void keep_for(const ModelSpec& spec, Range layers);

  size_t memory_bytes() const;

 private:
  Tensor& at(Part part, size_t index);

  std::vector<Tensor> values_;
  std::vector<Tensor> gradients_;
};

}  // namespace stagecoach
