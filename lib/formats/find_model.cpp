#include "base/error.h"
#include "base/json.h"
#include "base/strings.h"
#include "base/text_reader.h"
#include "formats/adapter_base.h"
#include "formats/card_file.h"
#include "formats/model_settings.h"
#include "formats/model_source.h"
#include "hub/file_names.h"
#include "hub/path_or_id.h"
#include "model/architectures/architectures.h"
#include "model/architectures/presets.h"
#include "model/architectures/unused_keys.h"
#include "text/tokenizer_files.h"

namespace stagecoach {
namespace {

constexpr size_t kMostConfigBytes = 16 * kMiB;

/// `folder` would hold a model if it were the `--out` of a run that had finished.
void refuse_unfinished_run(const fs::path& folder) {
  if (!is_there(folder / "metrics.jsonl") || file_in(folder / "model", kConfigFile)) return;
  throw InputError(
      "--model: the run in {0} has no model folder, which is written only when it finishes. Carry it on with --resume, "
      "or use its last snapshot: stagecoach export --from {0} --out DIR",
      folder.string());
}

/// Nothing for a model on the hub.
std::optional<fs::path> local_folder(const std::string& name) {
  std::error_code ignored;
  if (fs::is_directory(name, ignored)) {
    if (file_in(name, kConfigFile) || file_in(name, kAdapterConfigFile)) return name;
    refuse_unfinished_run(name);
    if (const fs::path path = (fs::path(name) / "").parent_path(); path.filename() == "model") {
      refuse_unfinished_run(folder_of(path));
    }
    const fs::path inside = fs::path(name) / "model";
    const bool is_run = fs::exists(inside / "config.json", ignored);
    throw InputError("--model: the folder {} has no config.json. Name a Hugging Face model's folder{}.", name,
                     is_run ? ", such as " + inside.string() : "");
  }
  if (fs::exists(name, ignored)) {
    throw InputError("--model: {} is a file. Name the folder that holds config.json.", name);
  }
  // RUN/model looks like a name on the hub.
  if (const fs::path path = (fs::path(name) / "").parent_path(); path.filename() == "model" && path.has_parent_path()) {
    refuse_unfinished_run(path.parent_path());
  }
  require_no_path(name);
  if (is_hub_id(name)) return std::nullopt;
  throw InputError(
      "--model: there is no folder {}. Name a folder, OWNER/NAME on the Hugging Face hub, or a preset: {}.", name,
      join(preset_names(), ", "));
}

/// A model of ours without a record is from a release in which a prompt was a chat only if the user said so.
Framing framing_in(const fs::path& folder) {
  Framing framing = Framing::read(folder);
  const std::optional<fs::path> card = framing.task.empty() ? file_in(folder, kCardFile) : std::nullopt;
  if (card && is_generated_card(read_bytes(*card, kMostJsonFileBytes))) framing.chat = false;
  return framing;
}

/// Sets the source's folders, commit and config text, following adapters down to the model that they adapt.
void find_folders(ModelSource& source, HubFiles files, const HubProgress& progress, const FolderRules& rules) {
  constexpr size_t kMostAdapters = 8;
  std::string name = source.name;
  for (;;) {
    if (const auto preset = preset_config(name); preset && !file_in(name, kConfigFile)) {
      source.config_text = *preset;
      source.config_origin = "the preset " + name;
      return;
    }
    std::optional<fs::path> folder = local_folder(name);
    if (!folder) {
      // The base of an adapter on the hub has the revision that the adapter names.
      const bool pins = !rules.commit.empty() && source.commit.empty();
      const std::string pinned = pins ? name.substr(0, name.find('@')) + "@" + rules.commit : name;
      folder = fetch_model(pinned, files, HubSettings::from_environment(), progress);
      if (source.commit.empty()) source.commit = folder->filename();
    }
    if (!source.framing.chat && source.framing.task.empty()) source.framing = framing_in(*folder);
    const bool adapted = file_in(*folder, kAdapterConfigFile).has_value();
    if (adapted) source.adapter_folders.insert(source.adapter_folders.begin(), *folder);
    const bool own_model =
        !adapted || (file_in(*folder, kConfigFile) && (files != HubFiles::kAll || WeightFiles::are_in(*folder)));
    if (source.folder.empty() && (own_model || tokenizer_file_in(*folder))) source.folder = *folder;
    if (own_model) {
      source.weights_folder = *folder;
      source.config_text = read_text(*folder / kConfigFile, kMostConfigBytes);
      source.config_origin = (fs::path(name) / kConfigFile).string();
      return;
    }
    if (source.adapter_folders.size() > kMostAdapters) {
      throw InputError(
          "--model: the adapter {} leads through over {} others, and to no model. Check each "
          "\"base_model_name_or_path\".",
          source.name, kMostAdapters);
    }
    name = find_base(*folder);
  }
}

/// Has the model asked as the `adapter` in that folder was trained, if that is recorded.
void adopt_framing(const fs::path& adapter, ModelSource& source) {
  Framing framing = Framing::read(adapter);
  if (framing.task.empty()) return;
  source.framing = std::move(framing);
  if (read_chat_template(adapter) != read_chat_template(source.folder)) {
    source.adapter_template = file_in(adapter, kChatTemplateFile).value_or("");
  }
}

}  // namespace

ModelSource ModelSource::locate(const std::string& name, HubFiles files, const HubProgress& progress,
                                const FolderRules& rules) {
  ModelSource source;
  source.name = name;
  find_folders(source, files, progress, rules);
  const Config config(source.config_text, source.config_origin);
  source.spec = model_spec(config);
  source.find_own_head(config);
  source.ignored_keys = unknown_keys(config);
  require_ignored(source.ignored_keys, source.ignored_in_base(rules), config.origin() + " sets",
                  "which Stagecoach does not know, and which may change the results");
  return source;
}

ModelSource ModelSource::find(const std::string& name, HubFiles files, const HubProgress& progress,
                              const FolderRules& rules) {
  ModelSource source = locate(name, files, progress, rules);
  if (files == HubFiles::kAll) {
    source.open_weights(rules, progress);
    return source;
  }
  for (const fs::path& place : source.adapter_folders) {
    if (const std::optional<fs::path> path = file_in(place, kAdapterWeightsFile)) {
      source.change_tables(false, AdapterContents::resized_vocabulary(SafetensorsFile(*path), source.spec).value_or(0));
    }
  }
  return source;
}

void prepare_for_lora(const ModelSettings& settings, ModelSource& source) {
  std::optional<LoraSettings> lora = settings.lora();
  if (!lora) return;
  if (const fs::path& start = settings.lora_init; !start.empty()) {
    source.start_adapter_from(start, *lora, settings.rules);
    if (settings.rules.checks_bases) require_base_of(start, source);
    lora->layout = source.adapter_layout;
    // Only its own tokenizer has the tokens that it added.
    if (lora->layout.vocab_size > 0 && tokenizer_file_in(start)) source.folder = start;
    adopt_framing(start, source);
    source.adopt_head(start);
  }
  source.fit_to(*lora);
}

ModelSource open_model(const ModelSettings& settings, const HubProgress& progress) {
  ModelSource source = ModelSource::find(settings.name, settings.files(), progress, settings.pinned_rules());
  if (settings.from_scratch) source.spec.codes.reset();
  prepare_for_lora(settings, source);
  return source;
}

}  // namespace stagecoach
