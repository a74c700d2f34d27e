#include <fmt/ranges.h>

#include "base/strings.h"
#include "model/architectures/presets.h"
#include "train/options/groups.h"

namespace stagecoach::option_table {

namespace {

/// What `spell` makes of the job's LoRA settings, or nothing without LoRA.
template <typename Spell>
std::string if_lora(JobOf job, const Spell& spell) {
  const std::optional<LoraSettings>& lora = job.model().options().lora;
  return lora ? spell(*lora) : "";
}

std::string spell_tokens(const LoraSettings& lora) {
  return lora.tokens.empty() ? "none" : fmt::format("ids {}", fmt::join(lora.tokens, ","));
}

std::string starting_adapter(JobOf job) {
  const std::optional<WeightFiles>& adapter = job.source().adapter;
  return job.model().options().lora ? recipe_hash(adapter ? adapter->fingerprint() : 0) : "";
}

}  // namespace

RunOptionGroup model_group() {
  return {
      "Model",
      {
          {"model",
           "DIR|HUB_ID|PRESET",
           "A Hugging Face folder, OWNER/NAME on the hub, or a byte-level preset: " + join(preset_names(), ", ") +
               ". A preset has random weights.",
           [](Arg a, Settings& s) { s.model.name = a.text(); },
           {},
           kRequiredPath},
          {"from-scratch", "", "Start from random weights, whatever the model has.",
           [](Arg, Settings& s) { s.model.from_scratch = true; }},
          {"ignore", "NAME,...",
           "Go on without these tensors, config keys or keys of records, which are otherwise refused.",
           [](Arg a, Settings& s) {
             for (Arg item : a.items()) s.model.rules.ignored.push_back(item.text());
             s.data.reading.ignored_keys = s.model.rules.ignored;
           }},
          {"precision", "f32|bf16|int8|auto",
           "What matrix products round their factors to; sums and weights stay float32. auto is bf16 if that is fast "
           "on every rank's CPU, and otherwise f32. int8 is the fastest, and changes results slightly. Default: auto.",
           [](Arg a, Settings& s) {
             s.hosts.precision = std::array<std::optional<Precision>, 4>{Precision::kF32, Precision::kBf16,
                                                                         Precision::kInt8, std::nullopt}[a.choice()];
           }},
          {"lora-rank",
           "N",
           "Freeze the model, and train low-rank adapters of this rank.",
           [](Arg a, Settings& s) { s.model.lora_rank = a.count(1, 4096); },
           {kFixed, [](JobOf j) { return spelt(j.settings().model.lora_rank); }}},
          {"lora-alpha",
           "X",
           "Scale the adapters by X / rank. Default: twice the rank.",
           [](Arg a, Settings& s) { s.model.lora_alpha = a.positive(); },
           {kFixed, [](JobOf j) { return if_lora(j, [](const LoraSettings& lora) { return spelt(lora.alpha); }); }}},
          {"lora-targets",
           "NAME,...",
           "The modules to adapt, such as q_proj,v_proj,lm_head. Default: all-linear, every linear layer of the "
           "blocks. For a mixture's experts too, give all-linear,experts.",
           [](Arg a, Settings& s) {
             for (Arg item : a.items()) s.model.lora_targets.push_back(item.text());
           },
           {kFixed,
            [](JobOf j) {
              std::vector<std::string> targets = j.model().adapted_modules();
              if (j.model().adapts_experts()) targets.emplace_back(kExpertsTarget);
              return join(targets, ",");
            }}},
          {"lora-init",
           "DIR|HUB_ID",
           "Start from this peft adapter. Its base, rank, alpha and targets are the defaults.",
           [](Arg a, Settings& s) { s.model.lora_init = a.text(); },
           {kSameContents, starting_adapter},
           kOwnPath},
          {"train-tokens",
           "auto|none|TOKEN,...",
           "With LoRA, also train these tokens' rows of the embedding and the head. auto takes those of the chat "
           "template that the model has not learnt. Default: auto.",
           [](Arg a, Settings& s) {
             for (Arg item : a.items()) s.model.train_tokens.push_back(item.text());
           },
           {kFixed, [](JobOf j) { return if_lora(j, spell_tokens); }}},
          {"base-bits",
           "8|4",
           "Hold the blocks' frozen weights quantized to so many bits. Default: as they are stored.",
           [](Arg a, Settings& s) { s.model.base_bits = a.choice() == 0 ? 8 : 4; },
           {kFixed,
            [](JobOf j) {
              return j.settings().model.base_bits > 0 ? spelt(j.settings().model.base_bits) : kNotGiven;
            }}},
      }};
}

}  // namespace stagecoach::option_table
