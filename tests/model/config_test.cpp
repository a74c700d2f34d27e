#include <doctest/doctest.h>

#include "base/error.h"
#include "model/architectures/presets.h"
#include "support/models.h"
#include "support/tensors.h"

namespace stagecoach::test {
namespace {

size_t parameters_of(const ModelSpec& spec) { return Model(spec, {}).count_parameters(Role::kTrained); }

TEST_CASE("absent keys take the defaults of transformers, which are published models") {
  CHECK(parameters_of(spec_of("gpt2")) == 124'439'808);
  CHECK(parameters_of(spec_of("llama")) == 6'738'415'616);
  CHECK(parameters_of(spec_of("mistral")) == 7'241'732'096);
  CHECK(parameters_of(spec_of("gpt_oss")) == 116'829'156'672);
  CHECK(parameters_of(spec_of("qwen3_5_moe_text")) == 34'660'610'688);
  CHECK(parameters_of(spec_of("gemma4_text")) == 5'077'177'886);
  CHECK(parameters_of(spec_of("lfm2")) == 2'705'497'600);
  CHECK(spec_of("gpt2").norm_epsilon == 1e-5F);
  CHECK(spec_of("llama").norm_epsilon == 1e-6F);
  CHECK(spec_of("qwen2").default_block.attention.expand.bias);
  CHECK(spec_of("qwen3", R"("hidden_size": 1024)").default_block.attention_shape.head_dim == 128);
  CHECK(spec_of("mistral", R"("num_key_value_heads": null)").default_block.attention_shape.kv_heads == 32);
  CHECK(spec_of("gpt2", R"("n_inner": null, "pruned_heads": {}, "add_cross_attention": false)").width == 768);
  CHECK(spec_of("llama", R"("torch_dtype": "bfloat16")").stored_dtype == Dtype::kBf16);
  CHECK(spec_of("llama", R"("pad_token_id": -1)").padding_token == 31999);
}

TEST_CASE("a setting that is wrong or not implemented is refused by name") {
  const std::vector<std::array<const char*, 3>> cases{
      {"t5", "", "model_type"},
      {"bert", R"("position_embedding_type": "relative_key")", "position_embedding_type"},
      {"roberta", R"("is_decoder": true)", "is_decoder"},
      {"gpt2", R"("n_head": 7)", "n_head"},
      {"gpt2", R"("n_layer": 0)", "n_layer"},
      {"gpt2", R"("n_embd": -768)", "n_embd"},
      {"gpt2", R"("n_embd": "768")", "n_embd"},
      {"gpt2", R"("n_positions": 10.5)", "n_positions"},
      {"gpt2", R"("vocab_size": 1e30)", "vocab_size"},
      {"gpt2", R"("layer_norm_epsilon": -1)", "layer_norm_epsilon"},
      {"gpt2", R"("add_cross_attention": true)", "add_cross_attention"},
      {"gpt2", R"("activation_function": "mish")", "activation_function"},
      {"gpt2", R"("tie_word_embeddings": 1)", "tie_word_embeddings"},
      {"llama", R"("quantization_config": {"quant_method": "awq"})", "quant_method"},
      {"gpt_oss", R"("swiglu_limit": 10)", "swiglu_limit"},
      {"gemma4_text", R"("use_bidirectional_attention": "all")", "use_bidirectional_attention"},
      {"gemma4_text", R"("num_kv_shared_layers": 27)", "num_kv_shared_layers"},
      {"gemma4_text", R"("enable_moe_block": true, "num_experts": 8)", "top_k_experts"},
      {"lfm2", R"("use_pos_enc": false)", "use_pos_enc"},
      {"llama", R"("num_key_value_heads": 5)", "num_key_value_heads"},
      {"llama", R"("head_dim": 7)", "head_dim"},
      {"llama", R"("hidden_size": 16)", "head_dim"},
      {"llama", R"("pad_token_id": 32000)", "pad_token_id"},
      {"llama", R"("pad_token_id": 18446744073709551615)", "pad_token_id"},
      {"llama", R"("partial_rotary_factor": 0.5)", "partial_rotary_factor"},
      {"llama", R"("rope_theta": 0)", "rope_theta"},
      {"llama", R"("rope_scaling": {"type": "dynamic", "factor": 2})", "type"},
      {"llama", R"("rope_scaling": {"type": "linear"})", "factor"},
      {"qwen2", R"("rope_parameters": {"rope_type": "proportional"})", "rope_type"},
      {"phi3", R"("rope_scaling": {"type": "longrope", "long_factor": [1]})", "long_factor"},
      {"gemma3_text", R"("use_bidirectional_attention": true)", "use_bidirectional_attention"},
      {"gemma2", R"("layer_types": ["chunked_attention"])", "layer_types"},
      {"qwen3_5_text", R"("linear_num_key_heads": 5)", "linear_num_key_heads"},
      {"gemma3", "", "text_config"}};
  for (const auto& one : cases) {
    const std::string message = message_of<InputError>([&] { spec_of(one[0], one[1]); });
    INFO(std::string(one[1]), " gives ", message);
    CHECK(message.starts_with("config.json"));
    CHECK(contains(message, fmt::format("\"{}\" is", one[2])));
  }
  CHECK_THROWS_AS(Config("[1]", "config.json"), InputError);
}

TEST_CASE("both spellings of the RoPE settings give the same frequencies") {
  const auto frequencies = [](const std::string& members) {
    return spec_of("llama", R"("head_dim": 8, )" + members).default_block.rope_frequencies;
  };
  CHECK(relative_error(frequencies(R"("rope_scaling": null)"), std::vector{1.0, 0.1, 0.01, 0.001}) < 1e-7);
  CHECK(relative_error(frequencies(R"("rope_theta": 16, "rope_scaling": {"type": "linear", "factor": 2})"),
                       std::vector{0.5, 0.25, 0.125, 0.0625}) < 1e-7);
  for (const std::string scaling : {R"("rope_type": "default")", R"("rope_type": "linear", "factor": 2)",
                                    R"("rope_type": "llama3", "factor": 8, "low_freq_factor": 1,
                                       "high_freq_factor": 4, "original_max_position_embeddings": 64)"}) {
    const std::vector<float> older = frequencies(R"("rope_theta": 500, "rope_scaling": {)" + scaling + "}");
    CHECK(older == frequencies(R"("rope_parameters": {"rope_theta": 500, )" + scaling + "}"));
    CHECK(older != frequencies(R"("rope_scaling": {)" + scaling + "}"));
  }
}

TEST_CASE("a model has a sliding window only where a layer uses it") {
  CHECK(spec_of("mistral").default_block.sliding_window == 4096);
  CHECK_FALSE(spec_of("mistral", R"("sliding_window": null)").default_block.sliding_window);
  CHECK_FALSE(spec_of("qwen2", R"("sliding_window": 8)").default_block.sliding_window);
  CHECK(spec_of("qwen2", R"("use_sliding_window": true, "sliding_window": 8)").default_block.sliding_window == 8);
  CHECK_FALSE(spec_of("qwen2", R"("use_sliding_window": true, "sliding_window": null)").default_block.sliding_window);
  CHECK_FALSE(spec_of("qwen3", R"("use_sliding_window": true, "layer_types": ["full_attention"])")
                  .default_block.sliding_window);
}

TEST_CASE("LoRA trains only the modules that it names") {
  const auto model_with = [](const std::string& target) {
    return Model(spec_of("llama"), {.lora = LoraSettings{8, 16, {"q_proj", target}}});
  };
  // As `peft` counts for Llama 7B.
  CHECK(model_with("v_proj").count_parameters(Role::kAdapter) == 4'194'304);
  CHECK(model_with("v_proj").count_parameters(Role::kTrained) == 0);
  CHECK(contains(message_of<InputError>([&] { model_with("proj"); }), "no module \"proj\""));
}

TEST_CASE("every preset is a byte-level model with random weights") {
  for (const std::string& name : preset_names()) {
    const ModelSource source = ModelSource::find(name, HubFiles::kAll, {});
    CHECK(source.spec.vocab_size == 256);
    CHECK_FALSE(source.weights);
  }
}

}  // namespace
}  // namespace stagecoach::test
