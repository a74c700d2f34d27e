#include "snapshot/snapshot_export.h"

#include "base/json.h"
#include "base/publish.h"
#include "base/strings.h"
#include "base/units.h"
#include "cluster/topology.h"
#include "formats/card_file.h"
#include "formats/gguf/gguf_export.h"
#include "formats/model_folder.h"
#include "hub/file_names.h"
#include "snapshot/migration/migration.h"
#include "snapshot/model_card.h"
#include "snapshot/snapshot_folder.h"
#include "snapshot/snapshot_history.h"
#include "snapshot/snapshot_tensors.h"
#include "text/tokenizer_files.h"

namespace stagecoach {
namespace {

TextSource served_text(const ModelSource& source) {
  return {source.folder, source.spec.vocab_size, stop_tokens(source), source.framing, {}, source.text_rules};
}

GgufExport plan_gguf(const Console& console, const ExportRequest& request, const Model& model, TextSource text) {
  const GgufType type = request.quantized               ? GgufType::kQ8
                        : request.dtype == Dtype::kBf16 ? GgufType::kBf16
                        : request.dtype == Dtype::kF16  ? GgufType::kF16
                                                        : GgufType::kF32;
  GgufExport gguf(model, std::move(text), type, request.out);
  console.warn_of(gguf.warnings());
  return gguf;
}

/// With the model card beside it.
void finish_gguf(const Console& console, const ExportRequest& request, const GgufExport& gguf, std::string_view origin,
                 const std::string& card) {
  if (const fs::path path = fs::path(request.out).replace_extension(".md"); !card.empty() && !is_there(path)) {
    publish_file(path, card, IfTaken::kRefuse);
  }
  console.say("Wrote {} ({}) from {}", request.out.string(), format_bytes(fs::file_size(request.out)), origin);
  console.say("Wrote {}, for Ollama", gguf.modelfile_path().string());
}

/// A model, or an adapter over the base that it or the request names.
ModelSource folder_source(const Console& console, const ExportRequest& request) {
  const bool rebased = !request.base_model.empty();
  if (rebased && !file_in(request.from, kAdapterConfigFile)) {
    throw InputError("--model names an adapter's base, but {} holds a whole model. Leave it out.",
                     request.from.string());
  }
  const FolderRules rules{.ignored = request.ignored};
  FolderRules base_rules = rules;
  if (rebased) base_rules.commit = AdapterConfig(request.from).commit_of(request.base_model);
  if (rebased) base_rules.ignored = ignored_in_base_of(request.from, request.ignored);
  ModelSource source = ModelSource::locate(rebased ? request.base_model : request.from.string(), HubFiles::kAll,
                                           console.notes(), base_rules);
  // The usual message would advise --from-scratch.
  if (source.weights_folder.empty() || !WeightFiles::of_model(source.weights_folder, base_rules)) {
    throw InputError("{} has no weights to export. Name a model that has.", source.name);
  }
  source.open_weights(base_rules, console.notes());
  if (rebased) {
    source.merge_adapter(request.from, rules);
    source.adopt_head(request.from);
    if (tokenizer_file_in(request.from)) source.folder = request.from;
    if (Framing own = Framing::read(request.from); !own.task.empty()) source.framing = std::move(own);
  }
  source.use_for(source.own_use);
  console.warn_of(source.warnings);
  return source;
}

void export_folder(const Console& console, const ExportRequest& request) {
  const ModelSource source = folder_source(console, request);
  const Model model(source.spec, {.training = false, .frozen_dtype = source.frozen_dtype()});
  source.check(model);
  const Workspace workspace{Threads(available_cores())};
  const auto write_layer = [&](Layer& layer, const WeightStream& stream, ByteSink sink) {
    source.load(layer, workspace, 0);
    stream.write(layer, workspace, sink);
    layer.release();
  };
  const std::optional<fs::path> own_card = file_in(request.from, kCardFile);
  const std::string card = own_card ? card_to_pass_on(read_bytes(*own_card, kMostJsonFileBytes), source) : "";
  const std::string origin = request.from.string() + (source.merged.empty() ? "" : ", merged");
  if (request.format == ExportFormat::kGguf) {
    GgufExport gguf = plan_gguf(console, request, model, served_text(source));
    gguf.write(write_layer, [] {});
    return finish_gguf(console, request, gguf, origin, card);
  }
  publish_folder(request.out, kConfigFile, IfTaken::kRefuse, [&](const fs::path& folder) {
    write_model(folder, model, ModelDescription(source), request.dtype, write_layer);
    if (!card.empty()) publish_file(folder / kCardFile, card);
  });
  console.say("Wrote {} from {}", request.out.string(), origin);
}

/// An export may be passed on, so it names a base only by its place on the hub.
AdapterBase base_to_pass_on(const RunState& state, const ModelSource& source) {
  AdapterBase base = AdapterBase::of(source);
  const bool on_hub = state.facts.contains("base");
  base.name = on_hub ? split(state.facts.at("base"), '@').front() : kUnnamedBase;
  base.commit = on_hub ? state.hub_commit : "";
  return base;
}

void export_one(const Console& console, const ExportRequest& request, const fs::path& snapshot) {
  const Manifest manifest = Manifest::read(snapshot);
  const RunState& state = manifest.state;

  // The recipe's hashes hold the files to those that the run accepted.
  const FolderRules rules{
      .commit = request.base_model.empty() || request.base_model == state.hub_model ? state.hub_commit : "",
      .ignored = {kIgnoreAll},
      .checks_bases = false};
  ModelSource source = ModelSource::find((snapshot / "model").string(), HubFiles::kTokenizer, console.notes(), rules);
  source.use_for(source.own_use);
  const ModelUse use = source.own_use;
  const LabelScheme labels = source.labels;
  ModelDescription description(source);
  const TextSource text = served_text(source);
  const std::string& base = request.base_model.empty() ? state.base_model : request.base_model;
  const auto require_base = [&](const char* key, std::uint64_t hash) {
    if (recipe_hash(hash) == state.recipe.at(key)) return;
    throw InputError("{} is not the model that this run began from. Name that one with --model.", base);
  };
  if (!state.base_model.empty()) {
    ModelSettings settings{.name = base, .rules = rules};
    read_model_as_begun(state.first_format, settings);
    source = state.from_scratch ? ModelSource::find(base, HubFiles::kConfig, console.notes(), rules)
                                : settings.find(console.notes());
    if (state.from_scratch) source.spec.codes.reset();
    console.warn_of(source.warnings);
    require_base(kConfigKey, source.config_fingerprint());
    if (state.lora) source.fit_to(*state.lora);
    source.use_for(use, labels);
    description.pass_on(source);
  }
  const Model model(source.spec, {.lora = state.lora,
                                  .frozen_dtype = source.frozen_dtype(),
                                  .base_bits = parse_count(state.recipe.at("--base-bits")).value_or(0)});

  const Workspace workspace{Threads(available_cores())};
  SnapshotTensors tensors(snapshot, manifest);
  tensors.check_state();
  std::vector<std::uint64_t> hashes(model.layers().size());
  const auto write_layer = [&](Layer& layer, const WeightStream& stream, ByteSink sink) {
    if (state.lora && !stream.adapter) {
      source.load(layer, workspace, state.seed);
      hashes[layer.index()] = hash_weights(layer, false);
    } else {
      for (Parameter& parameter : layer.parameters()) {
        if (parameter.trainable()) parameter.allocate(workspace);
      }
    }
    tensors.load_weights(layer);
    stream.write(layer, workspace, sink);
    layer.release();
  };
  const History history = read_snapshot_history(snapshot);
  const auto card = [&](bool adapter) { return model_card(state, history, state.progress.step, adapter); };
  const auto require_same_weights = [&] {
    if (state.lora) require_base(kWeightsKey, combine_hashes(hashes));
  };
  if (request.format == ExportFormat::kGguf) {
    GgufExport gguf = plan_gguf(console, request, model, text);
    gguf.write(write_layer, require_same_weights);
    return finish_gguf(console, request, gguf,
                       fmt::format("step {}{}", state.progress.step, state.lora ? ", merged" : ""), card(false));
  }
  publish_folder(request.out, kConfigFile, IfTaken::kRefuse, [&](const fs::path& folder) {
    write_model(folder, model, description, request.dtype, write_layer);
    require_same_weights();
    publish_file(folder / kCardFile, card(false));
    if (!state.lora) return;
    // `transformers` would apply an adapter that lay beside the merged weights a second time.
    make_folder(folder / "adapter");
    write_adapter(folder / "adapter", request.out / "adapter", model, base_to_pass_on(state, source), write_layer);
    description.write_companions(folder / "adapter");
    publish_file(folder / "adapter" / kCardFile, card(true));
  });
  console.say("Wrote {} from step {}{}", request.out.string(), state.progress.step,
              state.lora ? ", merged, with the adapter in adapter/" : "");
}

/// Exports the weights of the best step, if the run of the snapshot `newest` keeps the best and has validated.
bool export_best(const Console& console, ExportRequest request, const fs::path& newest) {
  const RunState state = Manifest::read(newest).state;
  const ValidationLosses losses = validation_losses(state.initial_validation_loss, read_snapshot_history(newest));
  if (state.recipe.at("--keep-best") != "given" || losses.empty()) return false;
  const size_t best = std::ranges::min(losses, {}, [](const auto& point) { return point.second; }).first;
  const fs::path run = request.from;
  // A model of a later step was the best when it was written, so the snapshots that knew of it are gone.
  const std::optional<size_t> published = step_in_card(run / "model");
  std::string problem = "it is not there";
  try {
    if (published <= best && is_snapshot(snapshot_path(run, best))) {
      export_one(console, request, snapshot_path(run, best));
      return true;
    }
  } catch (const DamagedSnapshot& error) {
    problem = error.what();
  }
  if (published < best) throw InputError("{}", lost_best_message(run, best, problem));
  console.warn(fmt::format("the snapshot of step {}, the best, is lost ({}), but the run's model has its weights.",
                           published.value_or(0), problem));
  request.from = run / "model";
  request.base_model.clear();
  request.ignored = {kIgnoreAll};
  export_folder(console, request);
  return true;
}

void require_new_folder(const ExportRequest& request) {
  if (request.quantized) throw InputError("--save-dtype q8_0 is only for --format gguf. Use f32, bf16 or f16.");
  if (extension_of(request.out) == ".gguf") {
    throw InputError("--out {} names a GGUF file, but --format hf writes a folder. Change one.", request.out.string());
  }
  require_writable_folder(request.out, "--out");
  std::error_code missing;
  for (const fs::path& entry : fs::directory_iterator(request.out, missing)) {
    if (!is_draft(entry)) throw InputError("--out {} is not empty. Name a new folder.", request.out.string());
  }
}

}  // namespace

void export_snapshot(const Console& console, const ExportRequest& given) {
  ExportRequest request = given;
  if (!request.format) {
    request.format = extension_of(request.out) == ".gguf" ? ExportFormat::kGguf : ExportFormat::kHuggingFace;
  }
  if (request.format == ExportFormat::kGguf) {
    require_new_gguf(request.out);
  } else {
    request.out = request.out.has_filename() ? request.out : request.out.parent_path();
    require_new_folder(request);
  }
  request.from = find_adapter(request.from, console.notes());
  const bool is_model = file_in(request.from, kConfigFile) || file_in(request.from, kAdapterConfigFile);
  const bool one = !is_model && fs::exists(request.from / kManifestFile);
  const std::vector<fs::path> snapshots = one ? std::vector{request.from} : list_snapshots(request.from);
  if (is_model && snapshots.empty()) return export_folder(console, request);
  for (const fs::path& snapshot : snapshots) {
    try {
      if (one || !export_best(console, request, snapshot)) export_one(console, request, snapshot);
      return;
    } catch (const DamagedSnapshot& error) {
      console.warn(damage_warning(snapshot, error.what()));
    }
  }
  const fs::path finished = request.from / "model";
  throw InputError(
      "{} holds no whole snapshot. Name a run's --out folder, a folder in its snapshots/, or a model's folder{}.",
      request.from.string(), !one && file_in(finished, kConfigFile) ? ", such as " + finished.string() : "");
}

}  // namespace stagecoach
