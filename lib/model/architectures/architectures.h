#pragma once

#include "model/architectures/config.h"
#include "model/spec.h"

namespace stagecoach {

inline constexpr size_t kMostBlocks = 4096;

/// The model that a config describes, by its "model_type". A setting that changes the mathematics
/// and is not implemented is an `InputError`.
ModelSpec model_spec(const Config& config);

ModelSpec gpt2(const Config& config);
ModelSpec llama(const Config& config);
ModelSpec mistral(const Config& config);
ModelSpec qwen2(const Config& config);
ModelSpec qwen3(const Config& config);

/// The defaults in which Llama's relatives differ. A 0 is derived from the other sizes.
struct LlamaDefaults {
  size_t vocab_size;
  size_t mlp_width;
  size_t positions;
  size_t kv_heads = 0;
  size_t head_dim = 0;
};

/// RMSNorm, a gated MLP, grouped-query attention and RoPE, without biases.
ModelSpec llama_family(const Config& config, std::string class_name, LlamaDefaults defaults);

/// An absent "sliding_window" takes its default, but a null one means none.
std::optional<size_t> sliding_window(const Config& config);

/// From "rope_parameters", or the older "rope_theta" and "rope_scaling".
std::vector<float> rope_frequencies(const Config& config, size_t head_dim, size_t positions);

}  // namespace stagecoach
