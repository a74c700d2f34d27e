#include "model/architectures/architectures.h"

#include <algorithm>
#include <array>

#include "base/strings.h"

namespace stagecoach {
namespace {

struct Architecture {
  std::string_view model_type;
  ModelSpec (*describe)(const Config&);
};

constexpr std::array kArchitectures{Architecture{"bert", bert},
                                    Architecture{"distilbert", distilbert},
                                    Architecture{"gemma2", gemma2},
                                    Architecture{"gemma3", gemma3},
                                    Architecture{"gemma3_text", gemma3_text},
                                    Architecture{"gemma4", gemma4},
                                    Architecture{"gemma4_text", gemma4_text},
                                    Architecture{"gpt2", gpt2},
                                    Architecture{"gpt_neox", gpt_neox},
                                    Architecture{"gpt_oss", gpt_oss},
                                    Architecture{"granite", granite},
                                    Architecture{"lfm2", lfm2},
                                    Architecture{"lfm2_moe", lfm2_moe},
                                    Architecture{"llama", llama},
                                    Architecture{"ministral3", ministral3},
                                    Architecture{"mistral", mistral},
                                    Architecture{"mistral3", mistral3},
                                    Architecture{"mixtral", mixtral},
                                    Architecture{"modernbert", modernbert},
                                    Architecture{"olmo2", olmo2},
                                    Architecture{"olmo3", olmo3},
                                    Architecture{"olmoe", olmoe},
                                    Architecture{"phi3", phi3},
                                    Architecture{"qwen2", qwen2},
                                    Architecture{"qwen3", qwen3},
                                    Architecture{"qwen3_5", qwen3_5},
                                    Architecture{"qwen3_5_moe", qwen3_5_moe},
                                    Architecture{"qwen3_5_moe_text", qwen3_5_moe_text},
                                    Architecture{"qwen3_5_text", qwen3_5_text},
                                    Architecture{"qwen3_moe", qwen3_moe},
                                    Architecture{"roberta", roberta},
                                    Architecture{"smollm3", smollm3},
                                    Architecture{"xlm-roberta", xlm_roberta}};

}  // namespace

ModelSpec model_spec(const Config& config) {
  const std::string type = config.text("model_type", "");
  const auto* const found = std::ranges::find(kArchitectures, type, &Architecture::model_type);
  if (found == kArchitectures.end()) {
    std::vector<std::string> known;
    known.reserve(kArchitectures.size());
    for (const Architecture& architecture : kArchitectures) known.emplace_back(architecture.model_type);
    config.refuse("model_type", "the architectures implemented are " + join(known, ", "));
  }
  return describe(config, type, found->describe);
}

ModelSpec describe(const Config& config, const std::string& type, ModelSpec (*architecture)(const Config&)) {
  for (const char* key : {"add_cross_attention", "pruned_heads", "use_bidirectional_attention"}) {
    // Gemma 4's "vision" leaves text causal.
    if (config.has(key) && config.items(key) != std::vector<std::string>{"vision"}) {
      config.refuse(key, "that is not implemented");
    }
  }
  ModelSpec spec = architecture(config);
  if (config.flag("is_causal", !spec.encoder) == spec.encoder) {
    config.refuse("is_causal",
                  spec.encoder ? "it is implemented only as an encoder" : "only causal attention is implemented");
  }

  if (spec.encoder) {
    config.pass_over("tie_word_embeddings");
    spec.set_head(SequenceHeadSpec{{Pooling::kMean}});
  }
  if (!spec.wrapped) spec.architecture = type;
  if (config.has("quantization_config")) spec.codes = stored_codes(config.object("quantization_config"), spec);
  // The published gpt-oss names no dtype.
  const char* usual = config.has("quantization_config") ? "bfloat16" : "";
  const std::string dtype = config.text("dtype", config.text("torch_dtype", usual));
  if (!dtype.empty()) {
    spec.stored_dtype = dtype == "bfloat16" ? Dtype::kBf16 : dtype == "float16" ? Dtype::kF16 : Dtype::kF32;
  }
  return spec;
}

}  // namespace stagecoach
