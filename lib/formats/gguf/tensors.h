#pragma once

#include "formats/gguf/family.h"
#include "formats/gguf/writer.h"
#include "formats/model_folder.h"

namespace stagecoach {

/// The tensors that llama.cpp wants for a model, and how each is made from the model's own.
class GgufTensors {
 public:
  /// Matrices are stored as `type`, and what llama.cpp needs in full as F32. `model` must outlive this.
  GgufTensors(const Model& model, const GgufFamily& family, GgufType type);

  /// A vector that the model does not store.
  void add_constant(std::string name, std::vector<float> values);

  std::span<const GgufTensor> list() const { return tensors_; }
  const std::vector<size_t>& shape_of(const std::string& name) const { return tensors_[indices_.at(name)].shape; }

  /// Holds one layer at a time, and beside it at most one tensor.
  void write(GgufWriter& writer, LayerWriter write_layer) const;

 private:
  /// Changes all of a tensor's numbers.
  using Step = std::function<void(std::vector<float>&)>;

  /// What becomes of one of the model's tensors.
  struct Conversion {
    size_t elements = 0;
    /// Without any, it passes through a piece at a time.
    std::vector<Step> steps{};
    /// Indices in `tensors_`, and the element of each at which it starts.
    std::vector<size_t> targets{};
    size_t first = 0;
    /// Each target gets an equal part, and not a copy.
    bool splits = false;
  };

  void plan_outer(const NamedTensor& tensor, Conversion& conversion);
  /// A block's experts are stacked in one tensor.
  void plan_expert(const NamedTensor& tensor, size_t block, size_t expert, Conversion& conversion);
  void plan_in_block(const NamedTensor& tensor, size_t block, std::string_view name, Conversion& conversion);
  size_t add(std::string name, std::vector<size_t> shape);

  const Model& model_;
  GgufFamily family_;
  GgufType type_;
  std::vector<GgufTensor> tensors_;
  std::map<std::string, size_t> indices_;
  /// In the order of a `WeightStream`.
  std::vector<Conversion> conversions_;
  std::map<size_t, std::vector<float>> constants_;
};

}  // namespace stagecoach
