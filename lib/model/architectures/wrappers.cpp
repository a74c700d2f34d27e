#include "model/architectures/architectures.h"

namespace stagecoach {
namespace {

/// The first of `types` is the text model's, unless its config names another of them.
ModelSpec text_part(const Config& config, std::string class_name, bool tied,
                    const std::vector<std::pair<std::string, ModelSpec (*)(const Config&)>>& types) {
  if (!config.has("text_config")) config.refuse("text_config", "it must describe the text model");
  const Config text = config.object("text_config");
  const std::string type = text.text("model_type", types.front().first);
  const auto found = std::ranges::find(types, type, [](const auto& known) { return known.first; });
  if (found == types.end()) {
    text.refuse("model_type",
                "it must be " + types.front().first + (types.size() > 1 ? " or " + types.back().first : ""));
  }
  ModelSpec spec = describe(text, type, found->second);
  spec.class_name = std::move(class_name);
  spec.wrapped = true;
  if (config.size("hidden_size", spec.width) != spec.width) config.refuse("hidden_size", "the text model's differs");
  spec.tied = config.flag("tie_word_embeddings", text.flag("tie_word_embeddings", tied));
  spec.body_prefix = "model.language_model.";
  for (const char* key :
       {"vision_config", "vision_feature_layer", "image_token_index", "image_token_id", "video_token_id",
        "boi_token_index", "eoi_token_index", "vision_start_token_id", "vision_end_token_id", "mm_tokens_per_image",
        "initializer_range", "projector_hidden_act", "multimodal_projector_bias", "spatial_merge_size"}) {
    config.pass_over(key);
  }
  return spec;
}

ModelSpec stored_as_llava(ModelSpec spec) {
  spec.stored_prefixes = {{spec.body_prefix, "language_model.model."}, {"lm_head.", "language_model.lm_head."}};
  return spec;
}

}  // namespace

ModelSpec gemma3(const Config& config) {
  ModelSpec spec = text_part(config, "Gemma3ForConditionalGeneration", true, {{"gemma3_text", gemma3_text}});
  if (spec.logit_cap > 0) {
    config.object("text_config").refuse("final_logit_softcapping", "`transformers` leaves it out here");
  }
  return stored_as_llava(spec);
}

ModelSpec gemma4(const Config& config) {
  for (const char* key : {"audio_config", "audio_token_id", "boa_token_id", "boi_token_id", "eoa_token_id",
                          "eoa_token_index", "eoi_token_id", "vision_soft_tokens_per_image"}) {
    config.pass_over(key);
  }
  return text_part(config, "Gemma4ForConditionalGeneration", true, {{"gemma4_text", gemma4_text}});
}

ModelSpec mistral3(const Config& config) {
  return stored_as_llava(
      text_part(config, "Mistral3ForConditionalGeneration", true, {{"mistral", mistral}, {"ministral3", ministral3}}));
}

ModelSpec qwen3_5(const Config& config) {
  return text_part(config, "Qwen3_5ForConditionalGeneration", false, {{"qwen3_5_text", qwen3_5_text}});
}

ModelSpec qwen3_5_moe(const Config& config) {
  return text_part(config, "Qwen3_5MoeForConditionalGeneration", false, {{"qwen3_5_moe_text", qwen3_5_moe_text}});
}

}  // namespace stagecoach
