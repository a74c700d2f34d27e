// BERT and the encoders that have its post-norm blocks.

#include <fmt/core.h>

#include <cmath>

#include "model/architectures/architectures.h"

namespace stagecoach {
namespace {

/// Without its blocks' modules and its classifier.
ModelSpec post_norm_encoder(const Config& config, ModelSpec spec, const char* heads_key) {
  const size_t heads = config.heads(heads_key, 12, spec.width);
  const size_t head_dim = spec.width / heads;
  spec.default_block.attention_shape = {heads, heads, head_dim, 1 / std::sqrt(static_cast<float>(head_dim))};
  spec.encoder = spec.layer_norm = spec.residual_dropout = true;
  spec.positions = config.size("max_position_embeddings", 512);
  spec.token_table = "embeddings.word_embeddings";
  spec.position_table = "embeddings.position_embeddings";
  spec.embedding_norm = "embeddings.LayerNorm";
  spec.initial_deviation = spec.initial_project_deviation =
      static_cast<float>(config.number("initializer_range", 0.02));
  return spec;
}

void set_padding(const Config& config, size_t usual, ModelSpec& spec) {
  const auto id = config.mentions("pad_token_id") ? config.index("pad_token_id", spec.vocab_size) : usual;
  if (id) spec.padding_token = static_cast<Token>(*id);
}

ModelSpec bert_family(const Config& config, std::string class_name, std::string prefix, size_t vocab_size) {
  if (config.text("position_embedding_type", "absolute") != "absolute") {
    config.refuse("position_embedding_type", "only absolute positions are implemented");
  }
  if (config.flag("is_decoder", false)) config.refuse("is_decoder", "it is implemented only as an encoder");
  ModelSpec spec;
  spec.class_name = std::move(class_name);
  spec.body_prefix = std::move(prefix);
  spec.vocab_size = config.size("vocab_size", vocab_size);
  spec.width = config.size("hidden_size", 768);
  spec.blocks = config.size("num_hidden_layers", 12, kMostBlocks);
  spec.block_prefix = "encoder.layer.";
  spec.type_table = "embeddings.token_type_embeddings";
  spec.token_types = config.size("type_vocab_size", 2);
  spec.norm_epsilon = static_cast<float>(config.number("layer_norm_eps", 1e-12));

  const size_t width = spec.width;
  BlockSpec& block = spec.default_block;
  block.attention = {
      .norm = "",
      .expand = {{{"attention.self.query", width}, {"attention.self.key", width}, {"attention.self.value", width}},
                 true},
      .project = {{{"attention.output.dense", width}}, true},
      .norm_of_sum = "attention.output.LayerNorm"};
  block.mlp = {.norm = "",
               .expand = {{{"intermediate.dense", config.size("intermediate_size", 3072)}}, true},
               .project = {{{"output.dense", width}}, true},
               .norm_of_sum = "output.LayerNorm"};
  block.activation = config.activation("hidden_act", "gelu");
  return post_norm_encoder(config, std::move(spec), "num_attention_heads");
}

ModelSpec roberta_family(const Config& config, std::string class_name, size_t vocab_size) {
  ModelSpec spec = bert_family(config, std::move(class_name), "roberta.", vocab_size);
  set_padding(config, 1, spec);
  spec.first_position = static_cast<size_t>(spec.padding_token.value_or(0)) + 1;
  if (!spec.padding_token || spec.first_position >= spec.positions) {
    config.refuse("pad_token_id", "the positions start after it, so it must be below max_position_embeddings");
  }
  spec.positions -= spec.first_position;
  spec.classifier = {{Pooling::kFirst},
                     {{.name = "classifier.dense", .outputs = spec.width, .dropout_before = true, .tanh = true},
                      {.name = "classifier.out_proj", .dropout_before = true}},
                     true};
  return spec;
}

}  // namespace

ModelSpec bert(const Config& config) {
  ModelSpec spec = bert_family(config, "Bert", "bert.", 30522);
  set_padding(config, 0, spec);
  spec.classifier = {{Pooling::kFirst},
                     {{.name = "bert.pooler.dense", .outputs = spec.width, .tanh = true},
                      {.name = "classifier", .dropout_before = true}},
                     true};
  return spec;
}

ModelSpec roberta(const Config& config) { return roberta_family(config, "Roberta", 50265); }

ModelSpec xlm_roberta(const Config& config) { return roberta_family(config, "XLMRoberta", 30522); }

ModelSpec distilbert(const Config& config) {
  ModelSpec spec;
  spec.class_name = "DistilBert";
  spec.body_prefix = "distilbert.";
  spec.vocab_size = config.size("vocab_size", 30522);
  spec.width = config.size("dim", 768);
  spec.blocks = config.size("n_layers", 6, kMostBlocks);
  spec.block_prefix = "transformer.layer.";
  spec.norm_epsilon = 1e-12F;
  set_padding(config, 0, spec);
  if (config.flag("sinusoidal_pos_embds", false)) {
    config.refuse("sinusoidal_pos_embds", "only learnt positions are implemented");
  }
  config.pass_over("tie_weights_");

  const size_t width = spec.width;
  BlockSpec& block = spec.default_block;
  block.attention = {
      .norm = "",
      .expand = {{{"attention.q_lin", width}, {"attention.k_lin", width}, {"attention.v_lin", width}}, true},
      .project = {{{"attention.out_lin", width}}, true},
      .norm_of_sum = "sa_layer_norm"};
  block.mlp = {.norm = "",
               .expand = {{{"ffn.lin1", config.size("hidden_dim", 3072)}}, true},
               .project = {{{"ffn.lin2", width}}, true},
               .norm_of_sum = "output_layer_norm"};
  block.activation = config.activation("activation", "gelu");
  spec.classifier = {{Pooling::kFirst},
                     {{.name = "pre_classifier", .outputs = width, .activation = Activation::kRelu},
                      {.name = "classifier", .dropout_before = true}},
                     true};
  return post_norm_encoder(config, std::move(spec), "n_heads");
}

}  // namespace stagecoach
