#include <fmt/core.h>

#include <cmath>

#include "model/architectures/architectures.h"

namespace stagecoach {
namespace {

SequenceHeadSpec modernbert_classifier(const Config& config, size_t width) {
  const std::string pooling = config.text("classifier_pooling", "cls");
  if (pooling != "cls" && pooling != "mean") config.refuse("classifier_pooling", "it must be cls or mean");
  return {{pooling == "cls" ? Pooling::kFirst : Pooling::kMean},
          {{.name = "head.dense",
            .outputs = width,
            .bias = config.flag("classifier_bias", false),
            .activation = config.activation("classifier_activation", "gelu"),
            .norm = "head.norm"},
           {.name = "classifier", .dropout_before = true}},
          true};
}

}  // namespace

ModelSpec modernbert(const Config& config) {
  ModelSpec spec;
  spec.class_name = "ModernBert";
  spec.encoder = spec.layer_norm = spec.residual_dropout = true;
  spec.vocab_size = config.size("vocab_size", 50368);
  spec.width = config.size("hidden_size", 768);
  spec.blocks = config.size("num_hidden_layers", 22, kMostBlocks);
  spec.positions = config.size("max_position_embeddings", 8192);
  if (const auto padding = config.index("pad_token_id", spec.vocab_size)) {
    spec.padding_token = static_cast<Token>(*padding);
  }
  spec.body_prefix = "model.";
  spec.token_table = "embeddings.tok_embeddings";
  spec.embedding_norm = "embeddings.norm";
  spec.block_prefix = "layers.";
  spec.final_norm = "final_norm";
  spec.norm_bias = config.flag("norm_bias", false);
  spec.norm_epsilon = static_cast<float>(config.number("norm_eps", 1e-5));
  spec.initial_deviation = static_cast<float>(config.number("initializer_range", 0.02));
  spec.initial_project_deviation = spec.initial_deviation / std::sqrt(static_cast<float>(2 * spec.blocks));
  spec.classifier = modernbert_classifier(config, spec.width);
  // `transformers` does not read these, or only for the masked language model or for speed.
  for (const char* key :
       {"layer_norm_eps", "position_embedding_type", "initializer_cutoff_factor", "decoder_bias", "sparse_prediction",
        "sparse_pred_ignore_index", "deterministic_flash_attn", "reference_compile", "repad_logits_with_grad"}) {
    config.pass_over(key);
  }
  if (config.has("rope_scaling")) config.refuse("rope_scaling", "give it as \"rope_parameters\"");

  const size_t heads = config.heads("num_attention_heads", 12, spec.width);
  const size_t head_dim = spec.width / heads;
  const bool attention_bias = config.flag("attention_bias", false);
  const bool mlp_bias = config.flag("mlp_bias", false);
  BlockSpec& block = spec.default_block;
  block.attention_shape = {heads, heads, head_dim, 1 / std::sqrt(static_cast<float>(head_dim))};
  block.attention = {
      "attn_norm", {{{"attn.Wqkv", 3 * spec.width}}, attention_bias}, {{{"attn.Wo", spec.width}}, attention_bias}};
  block.mlp_width = config.size("intermediate_size", 1152);
  block.mlp = {"mlp_norm", {{{"mlp.Wi", 2 * block.mlp_width}}, mlp_bias}, {{{"mlp.Wo", spec.width}}, mlp_bias}};
  block.activation = config.activation("hidden_activation", "gelu");

  const size_t period = config.size("global_attn_every_n_layers", 3);
  const std::vector<bool> slides =
      blocks_of_type(config, spec.blocks, "sliding_attention", [&](size_t index) { return index % period != 0; });
  set_windows(spec, config.size("local_attention", 128) / 2 + 1, slides);
  set_ropes_by_type(config, slides, {.theta = 160000, .theta_key = "global_rope_theta"},
                    {.theta_key = "local_rope_theta"}, spec);
  // The embedding's norm serves it.
  spec.vary(0).attention.norm.clear();
  return spec;
}

}  // namespace stagecoach
