#include "model/architectures/unused_keys.h"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"
#include "base/strings.h"
#include "model/architectures/architectures.h"

namespace stagecoach {
namespace {

constexpr std::string_view kDropoutKeys =
    "attention_dropout attn_pdrop embd_pdrop resid_pdrop hidden_dropout lora_dropout attention_probs_dropout_prob "
    "hidden_dropout_prob dropout embedding_dropout mlp_dropout";

/// Keys that change no logit and no gradient of a model in `transformers`.
constexpr std::string_view kHarmlessKeys =
    // Where it came from.
    "_name_or_path _commit_hash _attn_implementation _attn_implementation_autoset attn_implementation architectures "
    "transformers_version transformers.js_config tokenizer_class is_llama_config model_name internal_version "
    "_from_model_config "
    // How it is computed, and what is returned.
    "use_cache cache_implementation gradient_checkpointing pretraining_tp reorder_and_upcast_attn "
    "chunk_size_feed_forward return_dict "
    "output_attentions output_hidden_states output_past torchscript use_bfloat16 tf_legacy_loss n_ctx n_special "
    "predict_special_tokens is_decoder _flash_attn_2_enabled "
    // Only other programs read these.
    "language_model_only mtp_num_hidden_layers dual_chunk_attention_config max_sequence_length model_max_length "
    "seq_length "
    "sbert_ce_default_activation_function sentence_transformers directionality pooler_fc_size "
    "pooler_num_attention_heads pooler_num_fc_layers pooler_size_per_head pooler_type rope_scaling.attn_factor "
    "rope_parameters.attn_factor "
    "rope_scaling.finetuned rope_parameters.finetuned "
    // Heads for other tasks. Their tensors are named if they are there.
    "id2label label2id num_labels _num_labels problem_type finetuning_task task_specific_params summary_activation "
    "summary_first_dropout summary_proj_to_labels summary_type summary_use_proj classifier_dropout seq_classif_dropout "
    "qa_dropout "
    // Special tokens, and the defaults of generation.
    "cls_token_id eos_token_ids bos_token_id eos_token_id pad_token_id unk_token_id sep_token_id max_length min_length "
    "do_sample early_stopping "
    "num_beams num_beam_groups diversity_penalty temperature top_k top_p typical_p repetition_penalty length_penalty "
    "no_repeat_ngram_size encoder_no_repeat_ngram_size num_return_sequences output_scores return_dict_in_generate "
    "remove_invalid_values suppress_tokens begin_suppress_tokens bad_words_ids forced_bos_token_id forced_eos_token_id "
    "decoder_start_token_id max_new_tokens prefix exponential_decay_length_penalty";

/// Keys that an architecture may leave unread, each with a value that says what it does anyway.
constexpr std::string_view kHarmlessValues =
    "rope_interleaved=false use_mrope=false is_encoder_decoder=false tie_encoder_decoder=false attention_bias=false "
    "mlp_bias=false qkv_bias=false use_sliding_window=false shared_expert_intermediate_size=0";

/// These are read, but decide only the first weights or how they are stored.
constexpr std::string_view kStorageKeys =
    "dtype torch_dtype initializer_range tie_word_embeddings vision_config audio_config quantization_config";

bool is_listed(std::string_view list, std::string_view name) { return std::ranges::count(split(list, ' '), name) > 0; }

/// Its name in the text model's config.
std::string inner_name(const std::string& key) {
  constexpr std::string_view kInner = "text_config.";
  return key.substr(key.starts_with(kInner) ? kInner.size() : 0);
}

bool is_harmless_key(const std::string& key) {
  const std::string name = inner_name(key);
  return is_listed(kHarmlessKeys, name) || is_listed(kDropoutKeys, name) || name.starts_with("unsloth_");
}

bool covers(const std::string& pattern, const std::string& name) {
  return name == pattern || name.starts_with(pattern + ".") || name.ends_with("." + pattern) ||
         fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

/// What `--ignore` would take: a few names as they are, and more by their common start.
std::string ignore_list(const std::vector<std::string>& names) {
  constexpr size_t kMostListed = 6;
  if (names.size() <= kMostListed) return join(names, ",");
  std::string start = names.front();
  for (const std::string& name : names) start.erase(std::ranges::mismatch(start, name).in1, start.end());
  return start + "*";
}

}  // namespace

std::vector<std::string> unknown_keys(const Config& config) {
  std::vector<std::string> keys = config.unread_keys();
  const Config text = config.keys_of("text_config").empty() ? config : config.object("text_config");
  std::erase_if(keys, [&](const std::string& key) {
    const std::string name = inner_name(key);
    const std::string value = join((name == key ? config : text).items(name), ",");
    return is_harmless_key(key) || is_listed(kHarmlessValues, name + "=" + value);
  });
  return keys;
}

std::map<std::string, std::string> deciding_keys(const std::string& config_text, const std::string& origin) {
  const Config config(config_text, origin);
  model_spec(config);
  const std::vector<std::string> unread = config.unread_keys();
  std::map<std::string, std::string> keys;
  std::vector<std::pair<std::string, Json>> objects{{"", parse_json(config_text, origin)}};
  while (!objects.empty()) {
    const auto [prefix, object] = std::move(objects.back());
    objects.pop_back();
    for (const auto& item : object.items()) {
      const std::string key = prefix + item.key();
      if (std::ranges::count(unread, key) > 0 || is_harmless_key(key) || is_listed(kStorageKeys, item.key())) continue;
      if (item.value().is_object()) {
        objects.emplace_back(key + ".", item.value());
      } else if (!item.value().is_null()) {
        keys[key] = dump_json(item.value());
      }
    }
  }
  return keys;
}

void require_ignored(std::vector<std::string> names, const std::vector<std::string>& ignored, std::string_view finding,
                     std::string_view consequence) {
  std::erase_if(names, [&](const std::string& name) {
    return std::ranges::any_of(ignored, [&](const std::string& pattern) { return covers(pattern, name); });
  });
  if (names.empty()) return;
  throw InputError("{} {}, {}. To go on all the same, add --ignore {:.400}", finding, quote_some(names), consequence,
                   shell_quote(ignore_list(names)));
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
