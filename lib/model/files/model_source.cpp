#include "model/files/model_source.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/hash.h"
#include "base/strings.h"
#include "base/text_reader.h"
#include "model/architectures/architectures.h"
#include "model/architectures/presets.h"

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

fs::path locate(const std::string& name, HubFiles files, const HubProgress& progress) {
  std::error_code ignored;
  if (fs::is_directory(name, ignored)) {
    if (fs::exists(fs::path(name) / "config.json", ignored)) return name;
    if (fs::exists(fs::path(name) / "adapter_config.json", ignored)) {
      throw InputError(
          "--model: {} is a LoRA adapter. Name the merged model, or to train it further name its base and give it to "
          "--lora-init.",
          name);
    }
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
  if (is_hub_id(name)) return fetch_model(name, files, HubSettings::from_environment(), progress);
  throw InputError(
      "--model: there is no folder {}. Name a folder, OWNER/NAME on the Hugging Face hub, or a preset: {}.", name,
      join(preset_names(), ", "));
}

const std::optional<WeightFiles>& files_for(const ModelSource& source, const Parameter& parameter) {
  return parameter.role == Role::kAdapter ? source.adapter : source.weights;
}

}  // namespace

ModelSource ModelSource::find(const std::string& name, HubFiles files, const HubProgress& progress) {
  ModelSource source;
  source.name = name;
  if (const auto preset = preset_config(name); preset && !file_in(name, "config.json")) {
    source.config_text = *preset;
    source.config_origin = "the preset " + name;
  } else {
    source.folder = locate(name, files, progress);
    source.config_text = read_text(source.folder / "config.json", kMostConfigBytes);
    source.config_origin = (fs::path(name) / "config.json").string();
  }
  source.spec = model_spec(Config(source.config_text, source.config_origin));
  if (files == HubFiles::kAll && !source.folder.empty()) source.weights = WeightFiles::of_model(source.folder);
  return source;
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
  return hash_text(fmt::format("{} {} {}", config_fingerprint(), weights ? weights->fingerprint() : 0,
                               adapter ? adapter->fingerprint() : 0));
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
    } else {
      parameter.randomize(workspace.threads, RandomKey(seed).with("weights"));
    }
  }
}

}  // namespace stagecoach
