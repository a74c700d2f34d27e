#include "snapshot/migration/migration.h"

namespace stagecoach {
namespace {

/// Both formats gave random weights for a folder that had only a config.
bool has_weights_to_open(const ModelSettings& settings, const ModelSource& source) {
  return !settings.from_scratch && !source.weights_folder.empty() && WeightFiles::are_in(source.weights_folder);
}

/// The recipe's hash of the file stands in for today's checks, some of which it might fail.
void open_starting_adapter(const ModelSettings& settings, ModelSource& source) {
  if (settings.lora_init.empty()) return;
  const fs::path path = AdapterConfig(settings.lora_init).weights_path();
  source.adapter = WeightFiles(path, {path}, "Give the adapter that the run began from.");
}

ModelSource open_as_format_2(const ModelSettings& settings, const HubProgress& progress) {
  ModelSource source = ModelSource::locate(settings.name, settings.files(), progress, settings.pinned_rules());
  if (has_weights_to_open(settings, source)) source.open_weights(settings.rules, progress);
  open_starting_adapter(settings, source);
  return source;
}

/// It also left an adapter beside the weights unapplied, and kept a tied model tied.
ModelSource open_as_format_1(const ModelSettings& settings, const HubProgress& progress) {
  constexpr std::string_view kAsBegun = "The run began without it, and goes on so.";
  ModelSource source = ModelSource::locate(settings.name, settings.files(), progress, settings.rules);
  open_starting_adapter(settings, source);
  if (!has_weights_to_open(settings, source)) return source;

  const std::vector<fs::path> adapters = std::exchange(source.adapter_folders, {});
  source.open_weights(settings.rules, progress);
  if (std::exchange(source.untied, false)) {
    source.spec.tied = true;
    source.warnings = {
        fmt::format("{} says \"tie_word_embeddings\", but \"{}.weight\" is stored with numbers of its own. {}",
                    source.config_origin, source.spec.head, kAsBegun)};
  }
  for (const fs::path& place : adapters) {
    source.warnings.push_back(fmt::format("{} holds an adapter. {}", place.string(), kAsBegun));
  }
  return source;
}

}  // namespace

void read_model_as_begun(int first_format, ModelSettings& model) {
  if (first_format >= 3) return;
  model.open = first_format == 1 ? open_as_format_1 : open_as_format_2;
  model.rules.checks_bases = false;
}

}  // namespace stagecoach
