// An adapter that a run trains further.

#include "base/error.h"
#include "formats/model_source.h"
#include "model/architectures/unused_keys.h"

namespace stagecoach {
namespace {

std::string module_in(const std::string& weight) { return weight.substr(0, weight.rfind('.')); }

/// Its key in `AdapterLayout::modules`.
std::string adapted_by(const std::string& weight, const AdapterContents::Update& update) {
  return update.experts > 0 ? fused_part_of(weight).value().name : module_in(weight);
}

/// The stored name of each tensor that is to be trained, by its name in a model whose body has no prefix.
std::map<std::string, std::string> trained_tensors(const AdapterContents& contents, const ModelSpec& spec) {
  std::map<std::string, std::string> names;
  for (const auto& [weight, update] : contents.updates) {
    std::string module = adapted_by(weight, update);
    if (update.experts > 0) {
      module = module_in(module) + std::string(update.a.find(kBaseLayer) != std::string::npos ? kBaseLayer : "");
    }
    names[peft_name(module, update.looked_up ? kTableLoraA : kLoraA)] = update.a;
    names[peft_name(module, update.looked_up ? kTableLoraB : kLoraB)] = update.b;
    if (!update.lengths.empty()) names[peft_name(module, kDoraLengths)] = update.lengths;
  }
  for (const auto& [weight, rows] : contents.rows) names[peft_name(module_in(weight), kTrainedRowsSuffix)] = rows.name;
  for (const auto& [name, whole] : contents.wholes) {
    if (whole.trained) names[name] = whole.name;
  }
  if (!spec.tied || contents.unties) return names;
  // The one table goes by the embedding's name.
  names.erase(spec.head + ".weight");
  names.erase(peft_name(spec.head, kTrainedRowsSuffix));
  return names;
}

/// By the same names: what LoRA with these settings trains.
std::set<std::string> trained_by(const LoraSettings& lora, ModelSpec spec) {
  spec.tied = spec.tied && !lora.layout.unties;
  if (lora.layout.vocab_size > 0) spec.vocab_size = lora.layout.vocab_size;
  std::set<std::string> names;
  const Model outline(spec, {.lora = lora});
  for (const auto& layer : outline.layers()) {
    for (const Parameter& parameter : layer->parameters()) {
      const std::string prefix(parameter.role == Role::kAdapter ? kPeftPrefix : "");
      for (const NamedTensor& tensor : parameter.tensors) {
        if (parameter.trainable()) names.insert(prefix + spec.bare_name(tensor.name.substr(prefix.size())));
      }
    }
  }
  return names;
}

AdapterLayout layout_of(const AdapterContents& contents, const AdapterConfig& config) {
  AdapterLayout layout{.dora = config.uses_dora(), .unties = contents.unties, .vocab_size = contents.vocab_size};
  for (const auto& [weight, update] : contents.updates) {
    layout.modules[adapted_by(weight, update)] = update.size;
    layout.swaps_expert_sides = layout.swaps_expert_sides || update.swapped;
  }
  for (const auto& [name, whole] : contents.wholes) {
    if (whole.trained) layout.saved.insert(name);
  }
  return layout;
}

[[noreturn]] void refuse_to_continue(const fs::path& folder, std::string_view problem) {
  throw InputError(
      "--lora-init: the adapter in {0} {1}. Give it to --model instead, which merges it, and add --lora-rank for a new "
      "adapter on top.",
      folder.string(), problem);
}

void require_same_size(const AdapterConfig& adapter, const LoraSettings& lora) {
  const Config& config = adapter.config();
  if (adapter.rank() != lora.rank) config.refuse("r", fmt::format("--lora-rank is {}", lora.rank));
  if (adapter.alpha() != lora.alpha) config.refuse("lora_alpha", fmt::format("--lora-alpha is {}", lora.alpha));
}

void require_same_tokens(const Config& config, const AdapterContents& contents, const LoraSettings& lora) {
  for (const auto& [weight, rows] : contents.rows) {
    if (rows.tokens == lora.tokens) continue;
    config.refuse(AdapterConfig::kTokensKey,
                  "the run trains other tokens, and the same for the embedding and the head");
  }
}

void require_same_targets(const fs::path& folder, const LoraSettings& lora, const ModelSpec& spec) {
  std::set<std::string> idle(lora.targets.begin(), lora.targets.end());
  for (const auto& entry : lora.layout.modules) {
    const std::string module = entry.first == spec.head ? entry.first : spec.optional_prefix() + entry.first;
    const bool of_experts = is_of_experts(module);
    const auto covers = [&](const std::string& target) {
      return of_experts ? target == kExpertsTarget : LoraSettings{.targets = {target}}.adapts(module);
    };
    std::erase_if(idle, covers);
    if (lora.targets.empty() || std::ranges::any_of(lora.targets, covers)) continue;
    throw InputError(
        "the adapter in {} has \"{}\", which this run would leave out. Give --lora-targets all of its modules.",
        folder.string(), module);
  }
  if (idle.empty()) return;
  throw InputError("--lora-targets has {}, which the adapter in {} lacks. Leave the option out.",
                   quote_some({idle.begin(), idle.end()}), folder.string());
}

}  // namespace

void ModelSource::start_adapter_from(const fs::path& place, LoraSettings lora, const FolderRules& rules) {
  const AdapterConfig config(place);
  require_same_size(config, lora);
  const AdapterContents contents(config, spec, rules.ignored);
  require_same_tokens(config.config(), contents, lora);
  const std::map<std::string, std::string> stored = trained_tensors(contents, spec);
  lora.layout = layout_of(contents, config);

  LoraSettings every_module = lora;
  every_module.targets.clear();
  const std::set<std::string> trained = trained_by(every_module, spec);
  for (const auto& [name, stored_name] : stored) {
    if (!trained.contains(name)) {
      refuse_to_continue(place, "has " + quote_some({stored_name}) + ", which cannot be trained");
    }
  }
  if (config.keeps_tied() && contents.unties) refuse_to_continue(place, "ties the LoRA of its head to the embedding's");
  for (const auto& [name, whole] : contents.wholes) {
    if (whole.trained || !weights) continue;
    const NamedTensor table{name == spec.head + ".weight" && !spec.tied ? name : spec.table_module() + ".weight",
                            {spec.vocab_size, spec.width},
                            {0, spec.vocab_size * spec.width}};
    const bool is_table = name == spec.head + ".weight" || name == spec.token_table + ".weight";
    if (is_table && contents.vocab_size == 0 && merged.empty() &&
        WeightFiles::of_adapter(place, {{table.name, whole.name}}).hash_of(spec, table) ==
            weights->hash_of(spec, table)) {
      continue;
    }
    refuse_to_continue(place, "has a frozen " + quote_some({whole.name}) + " that is not its base's");
  }
  require_same_targets(place, lora, spec);

  // Where the options say as much, the adapter is written with those.
  LoraSettings by_options = lora;
  by_options.layout.modules.clear();
  const auto has_usual_size = [&](const auto& module) { return module.second == LoraSize{lora.rank, lora.alpha}; };
  if (std::ranges::all_of(lora.layout.modules, has_usual_size) && trained_by(by_options, spec) == trained) {
    lora = by_options;
  }
  adapter = WeightFiles::of_adapter(place, stored);
  adapter_layout = lora.layout;
}

}  // namespace stagecoach
