#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/parameter.h"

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

/// Whether a key of `AdapterLayout::modules` names such a tensor, and not a module.
inline bool is_of_experts(const std::string& name) { return name.find(".experts.") != std::string::npos; }

/// For a tensor with `reversed_experts`: calls `visit(place, held)` for each element of these stored rows, with its
/// index among them and in the parameter.
template <typename Visit>
void for_reversed_rows(const NamedTensor& tensor, Range rows, const Visit& visit) {
  const size_t experts = tensor.reversed_experts;
  const size_t cols = tensor.shape.front();
  for (size_t col = 0; col < cols; ++col) {
    const size_t first = (col % experts * (cols / experts) + col / experts) * tensor.shape.back();
    for (size_t row = rows.begin; row < rows.end; ++row) visit((row - rows.begin) * cols + col, first + row);
  }
}

/// Any name as it is beside fused experts, where Mixtral's mixture is called as the others' are.
std::string beside_fused_experts(const std::string& name);

}  // namespace stagecoach
