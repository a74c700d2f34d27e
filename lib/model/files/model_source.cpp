#include "model/files/model_source.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/hash.h"
#include "base/strings.h"
#include "base/text_reader.h"
#include "model/architectures/architectures.h"
#include "model/architectures/presets.h"
#include "model/architectures/unused_keys.h"
#include "model/files/file_names.h"

namespace stagecoach {
namespace {

constexpr size_t kMostConfigBytes = 16 * kMiB;

/// `folder` would hold a model if it were the `--out` of a run that had finished.
void refuse_unfinished_run(const fs::path& folder) {
  if (!is_there(folder / "metrics.jsonl") || is_there(folder / "model")) return;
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
  if (is_hub_id(name)) return std::nullopt;
  throw InputError(
      "--model: there is no folder {}. Name a folder, OWNER/NAME on the Hugging Face hub, or a preset: {}.", name,
      join(preset_names(), ", "));
}

/// The model that the adapter in `folder` names, if that can be found.
std::string base_of(const fs::path& folder) {
  const AdapterConfig adapter(folder);
  const std::string base = adapter.base();
  if (is_there(base) || preset_config(base) || is_hub_id(base)) return base;
  throw InputError(
      "--model: {} is a LoRA adapter, but its \"base_model_name_or_path\", {}, is no folder here and no model on the "
      "hub. Correct that in {}, or name the base and give the adapter to --lora-init.",
      folder.string(), quote_some({base}), kAdapterConfigFile);
}

/// Sets the source's folders, commit and config text, following adapters down to the model that they adapt.
void locate(ModelSource& source, HubFiles files, const HubProgress& progress, const FolderRules& rules) {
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
      const std::string pinned = rules.commit.empty() ? name : name.substr(0, name.find('@')) + "@" + rules.commit;
      folder = fetch_model(pinned, files, HubSettings::from_environment(), progress);
      source.commit = folder->filename();
    }
    const bool adapted = file_in(*folder, kAdapterConfigFile).has_value();
    if (adapted) source.adapter_folders.insert(source.adapter_folders.begin(), *folder);
    const bool own_model =
        !adapted || (file_in(*folder, kConfigFile) && (files != HubFiles::kAll || WeightFiles::are_in(*folder)));
    if (source.folder.empty() && (own_model || file_in(*folder, kTokenizerFile))) source.folder = *folder;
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
    name = base_of(*folder);
  }
}

const std::optional<WeightFiles>& files_for(const ModelSource& source, const Parameter& parameter) {
  return parameter.role == Role::kAdapter ? source.adapter : source.weights;
}

}  // namespace

ModelSource ModelSource::find(const std::string& name, HubFiles files, const HubProgress& progress) {
  return find(name, files, progress, {});
}

ModelSource ModelSource::find(const std::string& name, HubFiles files, const HubProgress& progress,
                              const FolderRules& rules) {
  ModelSource source;
  source.name = name;
  locate(source, files, progress, rules);
  const Config config(source.config_text, source.config_origin);
  source.spec = model_spec(config);
  if (const auto warning = unused_keys_warning(config)) source.warnings.push_back(*warning);
  if (files == HubFiles::kAll) source.open_weights(rules);
  if (!source.merged.empty() && progress) {
    progress(fmt::format("Adding the adapter in {} to the weights of {}", source.adapter_folders.back().string(),
                         source.weights_folder.string()));
  }
  return source;
}

void ModelSource::open_weights(const FolderRules& rules) {
  if (!weights_folder.empty()) weights = WeightFiles::of_model(weights_folder, rules);
  if (!weights && !adapter_folders.empty()) {
    throw InputError("--model: the adapter {} is for {}, which has no weights.", adapter_folders.front().string(),
                     config_origin);
  }
  if (!weights) return;
  constexpr std::string_view kAsBegun = "The run began without it, and goes on so.";
  if (spec.tied && weights->has_own_head(spec)) {
    untied = !rules.lenient;
    spec.tied = !untied;
    warnings.push_back(
        fmt::format("{} says \"tie_word_embeddings\", but \"{}.weight\" is stored with numbers of its own. {}",
                    config_origin, spec.head, untied ? "The head is untied, and those are used." : kAsBegun));
  }
  const Model outline(spec, {});
  std::ranges::move(weights->unused(outline), std::back_inserter(warnings));
  if (adapter_folders.empty() && file_in(weights_folder, kAdapterWeightsFile)) {
    warnings.push_back(fmt::format("{} holds {}, which is not applied, as there is no {}.", weights_folder.string(),
                                   kAdapterWeightsFile, kAdapterConfigFile));
  }
  for (const fs::path& place : adapter_folders) {
    if (rules.lenient) {
      warnings.push_back(fmt::format("{} holds an adapter. {}", place.string(), kAsBegun));
      continue;
    }
    const AdapterConfig config(place);
    merged.emplace_back(config, outline);
    if (const auto warning = config.warning()) warnings.push_back(*warning);
  }
}

void ModelSource::require_positions(size_t length, std::string_view what) const {
  const size_t most = most_positions();
  if (length <= most) return;
  if (most < spec.positions) {
    throw InputError(
        "{} is longer than the sliding_window of {} in {}, and sliding windows are not implemented. Use {} or less.",
        what, most, config_origin, most);
  }
  throw InputError("{} is longer than the {} positions of {}. Use {} or less.", what, most, config_origin, most);
}

std::uint64_t ModelSource::config_fingerprint() const {
  return hash_text(dump_json(parse_json(config_text, config_origin)));
}

std::uint64_t ModelSource::fingerprint() const {
  std::string parts = fmt::format("{} {} {}", config_fingerprint(), weights ? weights->fingerprint() : 0,
                                  adapter ? adapter->fingerprint() : 0);
  for (const MergedAdapter& update : merged) parts += fmt::format(" {}", update.fingerprint());
  return hash_text(parts);
}

void ModelSource::check(const Model& model) const {
  for (const auto& layer : model.layers()) {
    for (const Parameter& parameter : layer->parameters()) {
      if (const auto& files = files_for(*this, parameter)) files->check(spec, parameter);
    }
  }
}

void ModelSource::load(Layer& layer, const Workspace& workspace, std::uint64_t seed) const {
  for (Parameter& parameter : layer.parameters()) {
    parameter.allocate(workspace);
    if (const auto& files = files_for(*this, parameter)) {
      files->load(spec, parameter);
      for (const MergedAdapter& update : merged) update.add_to(parameter, workspace.threads);
    } else {
      parameter.randomize(workspace.threads, RandomKey(seed).with("weights"));
    }
  }
}

}  // namespace stagecoach
