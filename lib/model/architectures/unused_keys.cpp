#include "model/architectures/unused_keys.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/strings.h"

namespace stagecoach {
namespace {

constexpr std::string_view kDropoutKeys =
    "attention_dropout attn_pdrop embd_pdrop resid_pdrop hidden_dropout lora_dropout";

/// Keys that change no logit and no gradient of a causal language model in `transformers`.
constexpr std::string_view kHarmlessKeys =
    // Where it came from.
    "_name_or_path _commit_hash _attn_implementation _attn_implementation_autoset attn_implementation architectures "
    "transformers_version transformers.js_config tokenizer_class is_llama_config unsloth_version unsloth_fixed "
    // How it is computed, and what is returned.
    "use_cache cache_implementation gradient_checkpointing pretraining_tp reorder_and_upcast_attn "
    "chunk_size_feed_forward return_dict "
    "output_attentions output_hidden_states output_past torchscript use_bfloat16 tf_legacy_loss n_ctx n_special "
    "predict_special_tokens is_decoder "
    // Heads for other tasks. Their tensors are named if they are there.
    "id2label label2id num_labels _num_labels problem_type finetuning_task task_specific_params summary_activation "
    "summary_first_dropout summary_proj_to_labels summary_type summary_use_proj classifier_dropout "
    // Special tokens, and the defaults of generation.
    "bos_token_id eos_token_id pad_token_id unk_token_id sep_token_id max_length min_length do_sample early_stopping "
    "num_beams num_beam_groups diversity_penalty temperature top_k top_p typical_p repetition_penalty length_penalty "
    "no_repeat_ngram_size encoder_no_repeat_ngram_size num_return_sequences output_scores return_dict_in_generate "
    "remove_invalid_values";

constexpr std::string_view kHarmlessIfOff = "rope_interleaved use_mrope is_encoder_decoder tie_encoder_decoder";

}  // namespace

std::optional<std::string> unused_keys_warning(const Config& config) {
  std::vector<std::string> keys = config.unread_keys();
  std::erase_if(keys, [&](const std::string& key) {
    constexpr std::string_view kInner = "text_config.";
    const std::string_view name = std::string_view(key).substr(key.starts_with(kInner) ? kInner.size() : 0);
    const auto listed = [&](std::string_view list) { return std::ranges::count(split(list, ' '), name) > 0; };
    return listed(kHarmlessKeys) || listed(kDropoutKeys) || (listed(kHarmlessIfOff) && !config.has(key));
  });
  if (keys.empty()) return std::nullopt;
  return fmt::format(
      "{} sets {}, which Stagecoach does not use. If the model depends on that, its results here are wrong.",
      config.origin(), quote_some(keys));
}

std::vector<std::string> dropout_rates(const Config& config) {
  std::vector<std::string> rates;
  for (const std::string_view key : split(kDropoutKeys, ' ')) {
    for (const std::string& rate : config.items(std::string(key))) {
      if (rate != "0" && rate != "0.0") rates.push_back(fmt::format("{} {:.12}", key, rate));
    }
  }
  return rates;
}

std::string quote_some(const std::vector<std::string>& names) {
  constexpr size_t kMostNamed = 16;
  std::vector<std::string> quoted;
  for (size_t index = 0; index < std::min(names.size(), kMostNamed); ++index) {
    quoted.push_back(dump_json(names[index].substr(0, 120)));
  }
  return join(quoted, ", ") + (names.size() > kMostNamed ? fmt::format(" and {} more", names.size() - kMostNamed) : "");
}

}  // namespace stagecoach
