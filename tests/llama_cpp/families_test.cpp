#include <cmath>

#include "llama_cpp/judge.h"

namespace stagecoach::test {
namespace {

// In the loss. llama.cpp looks GELU up in a table of f16.
constexpr double kSiluTolerance = 2e-5;
constexpr double kGeluTolerance = 1e-3;

struct Case {
  std::string name;
  Json config;
  size_t length = 256;
  /// What the export must warn of.
  std::string warning{};
};

const std::string kYarn =
    R"("rope_type": "yarn", "rope_theta": 100, "factor": 16, "original_max_position_embeddings": 64)";
const std::string kLongRope = R"("original_max_position_embeddings": 256, "rope_parameters": {"rope_type": "longrope",
  "short_factor": [1, 1.1, 1.2, 1.5, 2, 2.5, 3, 4], "long_factor": [1.5, 2, 3, 5, 7, 9, 12, 20]})";
const std::string kGemma3 =
    R"("num_hidden_layers": 4, "head_dim": 32, "query_pre_attn_scalar": 20, "sliding_window": 24,
  "sliding_window_pattern": 3, "rope_local_base_freq": 50, "rope_scaling": {"rope_type": "linear", "factor": 4})";
const std::string kMinistral3 = R"("head_dim": 32, "rope_parameters": {)" + kYarn +
                                R"(, "llama_4_scaling_beta": 0.4, "mscale": 1, "mscale_all_dim": 0.7})";
const std::string kQwen35 = R"("num_hidden_layers": 4, "full_attention_interval": 3, "head_dim": 32,
  "rope_parameters": {"rope_theta": 100, "partial_rotary_factor": 0.5}, "linear_num_key_heads": 2,
  "linear_num_value_heads": 6, "linear_key_head_dim": 16, "linear_value_head_dim": 16)";

const std::string kQwen35Experts =
    kQwen35 + R"(, "num_experts": 6, "num_experts_per_tok": 2, "moe_intermediate_size": 32,
  "shared_expert_intermediate_size": 96)";
const std::string kLfm2 = R"("num_hidden_layers": 3, "layer_types": ["conv", "full_attention", "conv"])";
const std::string kLfm2Experts = kLfm2 + R"(, "num_experts": 5, "num_experts_per_tok": 2, "moe_intermediate_size": 32)";
const std::string kGptOss = R"("head_dim": 32, "sliding_window": 24, "num_local_experts": 5, "num_experts_per_tok": 2,
  "rope_parameters": {)" + kYarn +
                            "}";
const std::string kGemma4 = R"("num_hidden_layers": 4, "head_dim": 16, "global_head_dim": 32, "sliding_window": 24,
  "layer_types": ["sliding_attention", "full_attention", "sliding_attention", "full_attention"],
  "vocab_size_per_layer_input": 256)";
const std::string kGemma4Small = kGemma4 + R"(, "hidden_size_per_layer_input": 32, "num_kv_shared_layers": 2,
  "use_double_wide_mlp": true, "final_logit_softcapping": 3)";
const std::string kGemma4Experts = kGemma4 + R"(, "hidden_size_per_layer_input": 0, "attention_k_eq_v": true,
  "num_global_key_value_heads": 1, "enable_moe_block": true, "num_experts": 5, "top_k_experts": 2, "moe_intermediate_size": 32)";

Json wrapping(std::string_view type, const Json& text) { return {{"model_type", type}, {"text_config", text}}; }

void check_cases(const std::vector<Case>& cases, double tolerance) {
  for (const Case& one : cases) {
    INFO(one.name);
    JudgedModel model(one.config);
    CHECK(contains(model.export_as(), one.warning));
    const double own = model.own_loss(one.length);
    const double difference = std::abs(model.served_loss(one.length) - own);
    fmt::print("{:<32} loss {:.5f}, and llama.cpp's differs by {:.1e}\n", one.name, own, difference);
    CHECK(difference < tolerance);
  }
}

}  // namespace

TEST_CASE("llama.cpp computes the loss of each family with SiLU") {
  check_cases(
      {{"llama", small_config("llama", R"("head_dim": 32, "rope_scaling": {"rope_type": "llama3", "factor": 8,
          "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 128})")},
       {"llama, biases, tied, linear", small_config("llama", R"("attention_bias": true, "mlp_bias": true,
          "tie_word_embeddings": true, "rope_scaling": {"rope_type": "linear", "factor": 3})")},
       {"llama, a YaRN of its own", small_config("llama", R"("rope_scaling": {"beta_fast": 4, )" + kYarn + "}")},
       {"llama, LongRoPE", small_config("llama", kLongRope), 256, "context is 256 tokens"},
       {"mistral", small_config("mistral", R"("sliding_window": 128)"), 128, "context is 128 tokens"},
       {"qwen2, YaRN", small_config("qwen2", R"("rope_scaling": {)" + kYarn + "}")},
       {"qwen3", small_config("qwen3", R"("head_dim": 32, "tie_word_embeddings": true)")},
       {"phi3, partial RoPE", small_config("phi3", R"("partial_rotary_factor": 0.75)")},
       {"phi3, short factors", small_config("phi3", kLongRope), 256, "context is 256 tokens"},
       {"phi3, long factors", small_config("phi3", kLongRope), 1024},
       {"smollm3", small_config("smollm3", R"("num_hidden_layers": 5)")},
       {"granite", small_config("granite", R"("embedding_multiplier": 1.5, "attention_multiplier": 0.1,
          "residual_multiplier": 0.6, "logits_scaling": 1.3)")},
       {"olmo2, tied", small_config("olmo2", R"("tie_word_embeddings": true)")},
       {"olmo3, YaRN", small_config("olmo3", R"("num_hidden_layers": 5, "sliding_window": 24, "rope_parameters": {
          "sliding_attention": {"rope_theta": 100}, "full_attention": {"attention_factor": 1.5, )" +
                                                 kYarn + "}}")},
       {"ministral3", small_config("ministral3", kMinistral3)},
       {"qwen3.5", small_config("qwen3_5_text", kQwen35)},
       {"mixtral", small_config("mixtral", R"("num_local_experts": 5)")},
       {"olmoe", small_config("olmoe", R"("num_key_value_heads": 4, "num_experts": 7, "num_experts_per_tok": 3)")},
       {"qwen3_moe", small_config("qwen3_moe", R"("num_experts": 12, "num_experts_per_tok": 2,
          "moe_intermediate_size": 32, "norm_topk_prob": true)")},
       {"qwen3.5 with experts", small_config("qwen3_5_moe_text", kQwen35Experts)},
       {"lfm2", small_config("lfm2", kLfm2 + R"(, "block_multiple_of": 32, "conv_L_cache": 4)")},
       {"lfm2_moe", small_config("lfm2_moe", kLfm2Experts + R"(, "num_dense_layers": 1)")},
       {"lfm2_moe, no bias, untied", small_config("lfm2_moe", kLfm2Experts + R"(, "num_dense_layers": 0,
          "use_expert_bias": false, "tie_word_embeddings": false)")},
       {"gpt_oss", small_config("gpt_oss", kGptOss)},
       {"mistral3 with images", wrapping("mistral3", small_config("ministral3", kMinistral3)), 256, "only the text"},
       {"qwen3.5 with images", wrapping("qwen3_5", small_config("qwen3_5_text", kQwen35)), 256, "only the text"}},
      kSiluTolerance);
}

TEST_CASE("llama.cpp computes the loss of each family with GELU") {
  check_cases(
      {{"gpt2", small_config("gpt2")},
       {"gpt2, untied, scaled by depth", small_config("gpt2", R"("tie_word_embeddings": false, "n_inner": 96,
          "scale_attn_by_inverse_layer_idx": true, "scale_attn_weights": false)")},
       {"gpt_neox", small_config("gpt_neox", R"("rotary_pct": 0.5)"), 256, "exact GELU"},
       {"gpt_neox, serial, tied", small_config("gpt_neox", R"("use_parallel_residual": false, "attention_bias": false,
          "tie_word_embeddings": true, "hidden_act": "gelu_new")")},
       {"gemma2", small_config("gemma2", R"("head_dim": 32, "query_pre_attn_scalar": 20, "sliding_window": 24,
          "attn_logit_softcapping": 2, "final_logit_softcapping": 3)")},
       {"gemma2, 46 blocks, no window", small_config("gemma2", R"("num_hidden_layers": 46, "head_dim": 32)"), 64},
       {"gemma3", small_config("gemma3_text", kGemma3 + R"(, "tie_word_embeddings": false)")},
       {"gemma3, 62 blocks", small_config("gemma3_text", kGemma3 + R"(, "num_hidden_layers": 62)"), 64},
       {"gemma4, shared keys, layer inputs", small_config("gemma4_text", kGemma4Small)},
       {"gemma4, experts, keys as values", small_config("gemma4_text", kGemma4Experts)},
       {"gemma3 with images", wrapping("gemma3", small_config("gemma3_text", kGemma3)), 256, "only the text"}},
      kGeluTolerance);
}

TEST_CASE("llama.cpp reads each narrower type") {
  // The last has rows that q8_0 cannot hold.
  for (const Json& config :
       {small_config("gpt2"), small_config("qwen3_5_text", kQwen35), small_config("gpt_oss", kGptOss),
        small_config("lfm2_moe", kLfm2Experts), small_config("gemma4_text", kGemma4Small),
        small_config("mixtral", R"("num_local_experts": 2, "intermediate_size": 40)")}) {
    JudgedModel model(config);
    const double own = model.own_loss(256);
    for (const auto& [type, tolerance] : std::map<std::string, double>{{"f16", 5e-3}, {"bf16", 5e-2}, {"q8_0", 5e-2}}) {
      const std::string name = fmt::format("{} as {}", config["model_type"].get<std::string>(), type);
      INFO(name);
      model.export_as(type);
      const double difference = std::abs(model.served_loss(256) - own);
      fmt::print("{:<32} loss {:.5f}, and llama.cpp's differs by {:.1e}\n", name, own, difference);
      CHECK(difference < tolerance);
    }
  }
}

}  // namespace stagecoach::test
