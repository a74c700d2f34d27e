#pragma once

#include "formats/safetensors.h"
#include "formats/weight_files.h"
#include "model/model.h"

namespace stagecoach {

/// The contents of one exported safetensors file, made a piece at a time so that no copy of a layer is needed.
struct WeightStream {
  /// The most that a piece, and the scratch for making it, take each.
  static constexpr size_t kPieceBytes = 512 * kKiB;

  /// The LoRA adapter, or else the model with any adapter merged into it.
  bool adapter = false;
  Dtype dtype = Dtype::kF32;
  /// The folder of one of an embedding model's dense modules, with its slash, for that module's file.
  std::string module{};

  /// One for each such module of `spec`.
  static std::vector<WeightStream> of_modules(const ModelSpec& spec, Dtype dtype);

  /// What comes before the first layer's bytes. The `passed` tensors are to follow the last's.
  std::string header(const Model& model, std::span<const PassedTensor> passed = {}) const;
  /// The sizes of the pieces that `write` makes. Needs no weights.
  std::vector<size_t> piece_sizes(const Layer& layer) const;
  void write(const Layer& layer, const Workspace& workspace, ByteSink sink) const;
};

}  // namespace stagecoach
