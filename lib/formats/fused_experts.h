#pragma once

#include <optional>
#include <string>
#include <vector>

// A model and its snapshots have tensors for each expert. `transformers` 5 holds a block's experts as two tensors of
// [experts, outputs, inputs], or for gpt-oss of [experts, inputs, outputs], and can save and adapt them so.

namespace stagecoach {

/// Where one expert's matrix lies in such a tensor.
struct FusedPart {
  /// Such as "model.layers.0.mlp.experts.gate_up_proj".
  std::string name;
  size_t expert = 0;
  /// It is this one of so many equal runs of the expert's rows.
  size_t part = 0;
  size_t parts = 1;

  /// That of the fused tensor, from that of the part.
  std::vector<size_t> fused_shape(std::vector<size_t> shape, size_t experts) const {
    shape.front() *= parts;
    shape.insert(shape.begin(), experts);
    return shape;
  }
};

/// Nothing if the tensor is no expert's.
std::optional<FusedPart> fused_part_of(const std::string& tensor);

/// Any name as it is beside fused experts, where Mixtral's mixture is called as the others' are.
std::string beside_fused_experts(const std::string& name);

}  // namespace stagecoach
