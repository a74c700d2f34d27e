#pragma once

#include <optional>
#include <span>

#include "cluster/mesh.h"
#include "model/model.h"
#include "pipeline/layout.h"

namespace stagecoach {

/// How ranks hold a model that only decodes. Each has one stage, and a pipeline's first rank has the head.
struct DecodingPlan {
  Mesh mesh;
  Layout layout;
  /// The greatest share of its free memory that any rank needs for its weights and one sequence.
  double load = 0;

  bool fits() const { return load <= 1; }
};

/// What a layer's KV cache grows by for each token, with its spare rows.
size_t cached_token_bytes(const ModelSpec& spec, size_t layer);

/// What a rank with these layers takes to decode so many sequences of that length at once.
size_t decoding_bytes(const ModelSpec& spec, std::span<const size_t> layers, size_t sequences, size_t length);

/// The most copies of the model that leave room for a batch of sequences of `longest` tokens. If no count does, it is
/// the plan that leaves most room. `free_bytes` has an element for each rank.
DecodingPlan plan_decoding(const Model& model, std::span<const size_t> free_bytes, size_t longest,
                           std::optional<size_t> replicas = std::nullopt);

}  // namespace stagecoach
