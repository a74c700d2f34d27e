#include "formats/model_source.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/hash.h"
#include "formats/adapter_base.h"
#include "hub/file_names.h"
#include "model/architectures/unused_keys.h"

namespace stagecoach {
namespace {

/// Null if its first values are in no file.
const WeightFiles* files_for(const ModelSource& source, const Parameter& parameter) {
  if (const auto& head = source.spec.sequence_head; head && head->owns(parameter.tensors.front().name)) {
    if (source.fresh_head) return nullptr;
    if (source.head_weights && (!head->classifies || source.head_weights->holds(source.spec, parameter))) {
      return &*source.head_weights;
    }
  }
  const bool saved = source.adapter_layout.saved.contains(source.spec.bare_name(parameter.tensors.front().name));
  const std::optional<WeightFiles>& files = parameter.role == Role::kAdapter || saved ? source.adapter : source.weights;
  return files && (!parameter.rows_of_table || files->holds(source.spec, parameter)) ? &*files : nullptr;
}

/// The merged adapters that bear on a parameter of the model's own, from the last that replaces it on.
std::span<const MergedAdapter> updates_for(const ModelSource& source, const Parameter& parameter) {
  if (source.adapter && files_for(source, parameter) == &*source.adapter) return {};
  std::span<const MergedAdapter> updates = source.merged;
  for (size_t index = 0; index < source.merged.size(); ++index) {
    if (source.merged[index].replaces(parameter)) updates = std::span(source.merged).subspan(index);
  }
  return updates;
}

/// As `files_for`, but null if an adapter replaces what they hold, which may then have another shape.
const WeightFiles* files_to_read(const ModelSource& source, const Parameter& parameter) {
  const std::span<const MergedAdapter> updates = updates_for(source, parameter);
  return !updates.empty() && updates.front().replaces(parameter) ? nullptr : files_for(source, parameter);
}

}  // namespace

void ModelSource::open_weights(const FolderRules& rules, const HubProgress& progress) {
  if (!weights_folder.empty()) weights = WeightFiles::of_model(weights_folder, rules);
  if (!weights && !adapter_folders.empty()) {
    throw InputError("--model: the adapter {} is for {}, which has no weights.", adapter_folders.front().string(),
                     config_origin);
  }
  if (!weights && !weights_folder.empty()) {
    throw InputError(
        "{} has no weights: neither {} nor {}. Copy them there, or ask for random ones with --from-scratch.",
        weights_folder.string(), kWeightsFile, kIndexFile);
  }
  if (!weights) return;

  if (spec.tied && weights->has_own_head(spec)) {
    untied = true;
    spec.tied = false;
    warnings.push_back(
        fmt::format("{} says \"tie_word_embeddings\", but \"{}.weight\" is stored with numbers of its own. The head is "
                    "untied, and those are used.",
                    config_origin, spec.head));
  }
  const std::string holds = weights_folder.string() + " holds";
  ignored_tensors = weights->unused_tensors(Model(spec, {}));
  for (const std::string& tensor : ignored_tensors) {
    if (spec.codes || !(tensor.ends_with(kFp8Scales) || tensor.ends_with(kMxfp4Codes))) continue;
    throw InputError(
        "{} the quantized \"{}\", but {} has no \"quantization_config\". Use the config that came with it.", holds,
        tensor, config_origin);
  }
  require_ignored(ignored_tensors, ignored_in_base(rules), holds,
                  "which its config.json leaves no place for, so the two may not belong together");
  if (adapter_folders.empty() && file_in(weights_folder, kAdapterWeightsFile)) {
    require_ignored({std::string(kAdapterWeightsFile)}, rules.ignored, holds,
                    fmt::format("which cannot be applied without its {}", kAdapterConfigFile));
  }
  if (const auto warning = weights->warning_of_other_files()) warnings.push_back(*warning);
  find_coded_weights();
  for (const fs::path& place : adapter_folders) merge_adapter(place, rules);
  if (!merged.empty() && progress) {
    progress(fmt::format("Adding the adapter in {} to the weights of {}", adapter_folders.back().string(),
                         weights_folder.string()));
  }
}

void ModelSource::merge_adapter(const fs::path& place, const FolderRules& rules) {
  const AdapterConfig config(place);
  if (rules.checks_bases) require_base_of(place, *this);
  const AdapterContents& contents = merged.emplace_back(AdapterContents(config, spec, rules.ignored), spec).contents();
  const bool exact = spec.table_dtype == Dtype::kF32 || contents.changes_tables || !weights;
  spec.table_dtype = exact ? Dtype::kF32 : weights->matrix_dtype();
  find_coded_weights();
  change_tables(contents.unties, contents.vocab_size);
}

void ModelSource::find_coded_weights() {
  if (!spec.codes || !weights) return;
  const auto names = std::make_shared<std::set<std::string>>(weights->coded_tensors(Model(spec, {})));
  for (const MergedAdapter& update : merged) {
    std::erase_if(*names, [&](const std::string& name) {
      return update.contents().updates.contains(name) || update.contents().wholes.contains(name);
    });
  }
  spec.codes->holds = [names](const std::string& name) { return names->contains(name); };
}

void ModelSource::change_tables(bool unties, size_t vocab_size) {
  unties = unties && spec.tied;
  if (!unties && vocab_size == 0) return;
  if (!stored_spec) stored_spec = spec;
  if (vocab_size > 0) spec.vocab_size = vocab_size;
  if (!unties) return;
  spec.tied = false;
  untied = spec.stores_one_table = true;
}

void ModelSource::fit_to(const LoraSettings& lora) {
  adapter_layout = lora.layout;
  const bool adapts = spec.adapts_table(lora, spec.table_module()) || spec.adapts_table(lora, spec.head);
  change_tables(adapts || lora.layout.unties, lora.layout.vocab_size);
}

std::vector<std::string> ModelSource::ignored_in_base(const FolderRules& rules) const {
  return adapter_folders.empty() ? rules.ignored : ignored_in_base_of(adapter_folders.front(), rules.ignored);
}

void ModelSource::require_not_among_files(const fs::path& path, std::string_view flag) const {
  std::vector<fs::path> folders = adapter_folders;
  folders.insert(folders.end(), {folder, weights_folder, adapter ? adapter->folder() : ""});
  for (const fs::path& place : folders) {
    if (!is_model_file(place, path)) continue;
    throw InputError("{} {} would overwrite a file of the model in {}. Choose another name.", flag, path.string(),
                     place.string());
  }
}

void ModelSource::require_positions(size_t length, std::string_view what) const {
  const size_t most = most_positions();
  if (length <= most) return;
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

std::uint64_t ModelSource::hash_of(const Layer& layer) const {
  std::vector<std::uint64_t> hashes;
  for (const Parameter& parameter : layer.parameters()) {
    const WeightFiles* files = files_to_read(*this, parameter);
    if (!files) continue;
    for (const NamedTensor& tensor : parameter.tensors) hashes.push_back(files->hash_of(spec, tensor));
  }
  return combine_hashes(hashes);
}

void ModelSource::check(const Model& model) const {
  for (const auto& layer : model.layers()) {
    for (const Parameter& parameter : layer->parameters()) {
      if (const WeightFiles* files = files_to_read(*this, parameter)) files->check(spec, parameter);
    }
  }
}

void ModelSource::load(Layer& layer, const Workspace& workspace, std::uint64_t seed) const {
  const auto fill = [this, seed](Parameter& parameter, const Workspace& space) {
    parameter.allocate(space);
    if (!files_for(*this, parameter)) return parameter.randomize(space.threads, RandomKey(seed).with("weights"));
    if (const WeightFiles* files = files_to_read(*this, parameter)) files->load(spec, parameter);
    for (const MergedAdapter& update : updates_for(*this, parameter)) update.add_to(parameter, space.threads);
  };
  const bool lossy = std::ranges::any_of(layer.parameters(), &ProductUse::is_lossy, &Parameter::use);
  Hasher hasher;
  for (Parameter& parameter : layer.parameters()) {
    if (const std::optional<LoraSettings>& lora = layer.options().lora;
        lora && parameter.rows_of_table && !files_for(*this, parameter)) {
      parameter.allocate(workspace);
      parameter.rows_of_table->gather(workspace, lora->tokens, parameter.value.matrix());
      continue;
    }
    if (!parameter.use.is_lossy()) {
      parameter.use.keeps_stored_codes()
          ? parameter.keep_stored_codes(workspace,
                                        [&](PackedWeight& into) { weights.value().load_codes(spec, parameter, into); })
          : fill(parameter, workspace);
      parameter.repack(workspace.threads);
      if (lossy && !layer.is_in_adapter(parameter)) parameter.add_to_hash(hasher);
      continue;
    }
    parameter.original = [fill, &parameter](const Workspace& space) {
      Parameter plain(parameter.tensors, parameter.initializer, parameter.role, parameter.shape.dtype);
      fill(plain, space);
      return std::move(plain.value);
    };
    parameter.keep_codes(workspace, hasher);
  }
  if (lossy) layer.set_loaded_hash(hasher.value());
}

}  // namespace stagecoach
