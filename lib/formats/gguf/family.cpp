#include "formats/gguf/family.h"

#include "formats/gguf/draft.h"

namespace stagecoach {
namespace {

GgufFamily family_named(const std::string& model_type) {
  const auto like_llama = [](std::string_view name) {
    return GgufFamily{.name = name, .rotates_neighbours = true, .rope_tables = true, .biases = true};
  };
  constexpr Activation kGelu = Activation::kGeluTanh;
  constexpr GgufFamily kOlmo{.name = "olmo2", .windows = true, .needs_head = true, .heads_fill_width = true};
  constexpr GgufFamily kBert{.name = "bert", .biases = true, .activation = kGelu};
  const std::map<std::string, GgufFamily> families{
      {"bert", kBert},
      {"distilbert", kBert},
      {"gemma2", {.name = "gemma2", .windows = true, .activation = kGelu}},
      {"gemma3_text", {.name = "gemma3", .windows = true, .activation = kGelu}},
      {"gemma4_text", {.name = "gemma4", .windows = true, .activation = kGelu}},
      {"gpt2", {.name = "gpt2", .biases = true, .activation = kGelu}},
      {"gpt_neox", {.name = "gptneox", .biases = true, .needs_head = true, .activation = kGelu}},
      {"gpt_oss", {.name = "gpt-oss", .biases = true, .windows = true, .needs_head = true}},
      {"granite", like_llama("granite")},
      {"lfm2", {.name = "lfm2", .heads_fill_width = true}},
      {"lfm2_moe", {.name = "lfm2moe", .heads_fill_width = true}},
      {"llama", like_llama("llama")},
      {"ministral3", like_llama("mistral3")},
      {"mistral", like_llama("llama")},
      {"mixtral", like_llama("llama")},
      {"modernbert", {.name = "modern-bert", .activation = kGelu}},
      {"olmo2", kOlmo},
      {"olmo3", kOlmo},
      {"olmoe", {.name = "olmoe", .needs_head = true, .heads_fill_width = true}},
      {"phi3", {.name = "phi3", .heads_fill_width = true}},
      {"qwen2", {.name = "qwen2", .heads_fill_width = true}},
      {"qwen3", {.name = "qwen3"}},
      {"qwen3_5_moe_text", {.name = "qwen35moe"}},
      {"qwen3_5_text", {.name = "qwen35"}},
      {"qwen3_moe", {.name = "qwen3moe"}},
      {"roberta", kBert},
      {"smollm3", {.name = "smollm3", .rotates_neighbours = true}},
      {"xlm-roberta", kBert}};
  const auto found = families.find(model_type);
  if (found == families.end()) refuse_gguf("\"model_type\"", "llama.cpp has no " + model_type);
  return found->second;
}

void require_in_graph(const ModelSpec& spec, const GgufFamily& family) {
  const auto require = [&](bool holds, std::string_view key, std::string_view habit) {
    if (!holds) refuse_gguf(fmt::format("\"{}\"", key), fmt::format("llama.cpp's {} {}", family.name, habit));
  };
  const AttentionShape& shape = spec.default_block.attention_shape;
  require(spec.blocks <= 512, "num_hidden_layers", "has at most 512 blocks");
  require(family.biases || !spec.default_block.attention.project.bias, "attention_bias",
          "has no bias on attention's output");
  require(family.biases || !spec.default_block.mlp.project.bias, "mlp_bias", "has no biases in its MLP");
  require(!family.heads_fill_width || shape.query_width() == spec.width, "head_dim",
          "needs heads that together are as wide as the model");
  const Activation nearest =
      spec.default_block.activation == Activation::kGeluErf ? Activation::kGeluTanh : spec.default_block.activation;
  require(nearest == family.activation,
          family.name == "gpt2"                                              ? "activation_function"
          : family.name.starts_with("gemma") || family.name == "modern-bert" ? "hidden_activation"
                                                                             : "hidden_act",
          family.activation == Activation::kSilu ? "always uses SiLU" : "always uses GELU");

  if (family.name == "modern-bert") {
    require(!spec.norm_bias, "norm_bias", "has no biases in its norms");
  } else if (family.name == "gemma2") {
    require(spec.ties_token_head || spec.tied, "tie_word_embeddings", "has no head of its own");
    require(shape.soft_cap > 0, "attn_logit_softcapping", "always caps the scores");
    require(spec.logit_cap > 0, "final_logit_softcapping", "always caps the logits");
  } else if (family.name == "granite") {
    require(spec.embedding_scale != 0, "embedding_multiplier", "takes 0 for absent");
    require(shape.scale != 0, "attention_multiplier", "takes 0 for absent");
    require(spec.default_block.mlp.scale != 0, "residual_multiplier", "takes 0 for absent");
  } else if (family.name == "smollm3") {
    const size_t period = block_period(spec, [](const BlockSpec& block) { return block.rope_frequencies.empty(); });
    require(period == std::min<size_t>(4, spec.blocks + 1), "no_rope_layers", "leaves RoPE out of every fourth block");
  } else if (family.name == "gpt-oss") {
    require(spec.default_block.attention.project.bias, "attention_bias", "always has biases");
    require(spec.default_block.sliding_window.has_value(), "sliding_window", "always has one");
  } else if (family.name.starts_with("lfm2")) {
    const RouterSpec& router = spec.mixture.router;
    require(router.routing.normalized || spec.mixture_blocks == 0, "norm_topk_prob",
            "always scales the experts' weights to a sum of 1");
    require(router.scale == 1, "routed_scaling_factor", "has none");
    require(family.name == "lfm2" || spec.mixture_blocks > 0, "num_dense_layers", "needs a block with experts");
    for (size_t index = 0; index < spec.blocks; ++index) {
      require(!spec.block(index).attention.project.bias, "conv_bias", "has no biases");
    }
  } else if (family.name.starts_with("qwen35")) {
    const size_t period = block_period(spec, has_attention);
    require(period > 1 && period <= spec.blocks, "layer_types",
            "has full attention in every n-th block, and linear attention in the others");
    require(spec.delta_shape.key_dim == spec.delta_shape.value_dim, "linear_value_head_dim",
            "needs it equal to \"linear_key_head_dim\"");
  } else if (family.name == "olmoe") {
    require(!spec.mixture.router.routing.normalized, "norm_topk_prob",
            "never scales the experts' weights to a sum of 1");
    require(shape.kv_heads == shape.heads, "num_key_value_heads", "has one for each query head");
  } else if (family.name == "qwen3moe") {
    require(spec.mixture.router.routing.normalized, "norm_topk_prob",
            "always scales the experts' weights to a sum of 1");
    require(spec.mixture_blocks == spec.blocks, "mlp_only_layers\" or \"decoder_sparse_step",
            "has experts in every block");
  }
}

}  // namespace

size_t block_period(const ModelSpec& spec, bool (*differs)(const BlockSpec&)) {
  size_t period = 1;
  while (period <= spec.blocks && !differs(spec.block(period - 1))) ++period;
  for (size_t block = 0; block < spec.blocks; ++block) {
    if (differs(spec.block(block)) != ((block + 1) % period == 0)) return 0;
  }
  return period;
}

void add_for_blocks(GgufKeys& keys, std::string_view key, const ModelSpec& spec, FunctionRef<size_t(size_t)> value) {
  std::vector<std::int32_t> values(spec.blocks);
  for (size_t block = 0; block < spec.blocks; ++block) values[block] = static_cast<std::int32_t>(value(block));
  keys.add_integers(key, values);
}

GgufFamily gguf_family(const ModelSpec& spec) {
  if (spec.classifies()) refuse_gguf("head", "only models that write text or give embeddings are exported");
  const GgufFamily family = family_named(spec.architecture);
  if (spec.sequence_head && !spec.sequence_head->dense.empty()) {
    refuse_gguf("dense module", fmt::format("llama.cpp's {} has none", family.name));
  }
  require_in_graph(spec, family);
  return family;
}

}  // namespace stagecoach
