#pragma once

#include "base/function_ref.h"
#include "model/architectures/config.h"
#include "model/spec.h"

namespace stagecoach {

inline constexpr size_t kMostBlocks = 4096;

/// The model that a config describes, by its "model_type". A setting that changes the mathematics
/// and is not implemented is an `InputError`. A decoder gets the head that predicts tokens, and an encoder one that
/// takes the mean of its tokens' vectors.
ModelSpec model_spec(const Config& config);

/// The same, once the architecture is known.
ModelSpec describe(const Config& config, const std::string& type, ModelSpec (*architecture)(const Config&));

/// From a config's "quantization_config".
StoredCodes stored_codes(const Config& config, const ModelSpec& spec);

ModelSpec gemma2(const Config& config);
ModelSpec gemma3_text(const Config& config);
ModelSpec gemma4_text(const Config& config);
ModelSpec gpt2(const Config& config);
ModelSpec gpt_neox(const Config& config);
ModelSpec granite(const Config& config);
ModelSpec lfm2(const Config& config);
ModelSpec llama(const Config& config);
ModelSpec ministral3(const Config& config);
ModelSpec mistral(const Config& config);
ModelSpec olmo2(const Config& config);
ModelSpec olmo3(const Config& config);
ModelSpec phi3(const Config& config);
ModelSpec qwen2(const Config& config);
ModelSpec qwen3(const Config& config);
ModelSpec qwen3_5_text(const Config& config);
ModelSpec smollm3(const Config& config);

// Encoders.
ModelSpec bert(const Config& config);
ModelSpec distilbert(const Config& config);
ModelSpec modernbert(const Config& config);
ModelSpec roberta(const Config& config);
ModelSpec xlm_roberta(const Config& config);
// Mixtures of experts.
ModelSpec gpt_oss(const Config& config);
ModelSpec lfm2_moe(const Config& config);
ModelSpec mixtral(const Config& config);
ModelSpec olmoe(const Config& config);
ModelSpec qwen3_5_moe_text(const Config& config);
ModelSpec qwen3_moe(const Config& config);
// Vision-language models, of which the text model is trained.
ModelSpec gemma3(const Config& config);
ModelSpec gemma4(const Config& config);
ModelSpec mistral3(const Config& config);
ModelSpec qwen3_5(const Config& config);
ModelSpec qwen3_5_moe(const Config& config);

struct RopeDefaults {
  double theta = 10000;
  /// The share of each head that is rotated. Without it, the architecture has no such setting.
  std::optional<double> share{};
  const char* theta_key = "rope_theta";
  const char* share_key = "partial_rotary_factor";
  /// Phi-3's: "su" and "yarn" stand for "longrope", and the first context has a default.
  bool as_phi3 = false;
  bool may_be_proportional = false;
};

/// The defaults in which Llama's relatives differ. A 0 is derived from the other sizes.
struct LlamaDefaults {
  size_t vocab_size;
  size_t mlp_width;
  size_t positions;
  size_t kv_heads = 0;
  size_t head_dim = 0;
  size_t width = 4096;
  size_t blocks = 32;
  size_t heads = 32;
  bool tied = false;
  double norm_epsilon = 1e-6;
  std::optional<size_t> padding_token{};
  /// Without them, the architecture sets its RoPE itself.
  std::optional<RopeDefaults> rope = RopeDefaults{};
};

/// RMSNorm, a gated MLP, grouped-query attention and RoPE, without biases.
ModelSpec llama_family(const Config& config, std::string class_name, LlamaDefaults defaults);
/// The defaults in which the Gemmas differ.
struct GemmaSizes {
  size_t vocab_size;
  size_t blocks;
  size_t positions;
};

/// Llama with GELU, a scaled embedding, and norms after both branches too.
ModelSpec gemma_family(const Config& config, std::string class_name, GemmaSizes sizes,
                       std::optional<RopeDefaults> rope);

/// `modules` are the gate, the values and the projection.
BranchSpec gated_mlp(std::string norm, const std::array<std::string, 3>& modules, size_t inner, size_t width);

/// From "attention_bias", and with `mlp` from "mlp_bias".
void read_biases(const Config& config, ModelSpec& spec, bool mlp = false);

/// `usual`, with the config's counts of experts in place of its own.
MixtureSpec counted_experts(const Config& config, MixtureSpec usual,
                            const std::string& chosen_key = "num_experts_per_tok");

/// Makes that block's MLP the mixture, and returns its branch.
BranchSpec& add_mixture(ModelSpec& spec, size_t block, const MixtureSpec& mixture);

/// Both, for each block that `routes`.
ModelSpec with_experts(
    const Config& config, ModelSpec spec, const MixtureSpec& usual,
    FunctionRef<bool(size_t block)> routes = [](size_t) { return true; });

/// An absent "sliding_window" takes `fallback`, but a null one means none.
std::optional<size_t> sliding_window(const Config& config, std::optional<size_t> fallback = 4096);

/// For each block, whether "layer_types" gives it `type`, and not "full_attention". Without that list, `usually`
/// decides.
std::vector<bool> blocks_of_type(const Config& config, size_t blocks, std::string_view type,
                                 FunctionRef<bool(size_t block)> usually);

/// Gives the window to the blocks that slide. Those that it varies keep what `spec` has by then, so it comes last.
void set_windows(ModelSpec& spec, std::optional<size_t> window, const std::vector<bool>& slides);

/// "rope_parameters", or the older "rope_scaling".
Config rope_settings(const Config& config);
void set_rope(const Config& config, const Config& rope, const RopeDefaults& defaults, size_t positions,
              BlockSpec& block);
/// After `set_windows`, for a model whose sliding and full blocks each have their own settings.
void set_ropes_by_type(const Config& config, const std::vector<bool>& slides, const RopeDefaults& full,
                       const RopeDefaults& sliding, ModelSpec& spec);

}  // namespace stagecoach
