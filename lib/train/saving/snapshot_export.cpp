#include "train/saving/snapshot_export.h"

#include "base/durable.h"
#include "base/machine.h"
#include "base/units.h"
#include "model/files/model_folder.h"
#include "train/saving/recipe.h"
#include "train/saving/snapshot_folder.h"
#include "train/saving/snapshot_tensors.h"

namespace stagecoach {
namespace {

void export_one(const Console& console, const ExportRequest& request, const fs::path& snapshot) {
  const Manifest manifest = Manifest::read(snapshot);
  const RunState& state = manifest.state;

  ModelSource source = ModelSource::find((snapshot / "model").string(), HubFiles::kTokenizer, console.notes());
  ModelDescription description(source);
  const std::string& base = request.base_model.empty() ? state.base_model : request.base_model;
  const auto require_base = [&](const char* key, std::uint64_t hash) {
    if (recipe_hash(hash) == state.recipe.at(key)) return;
    throw InputError("{} is not the model that this run began from. Name that one with --model.", base);
  };
  if (!state.base_model.empty()) {
    source = ModelSource::find(base, state.from_scratch ? HubFiles::kConfig : HubFiles::kAll, console.notes(),
                               {state.lenient_reading, request.base_model.empty() ? state.hub_commit : "", {}});
    console.warn_of(source.warnings);
    require_base(kConfigKey, source.config_fingerprint());
    description.pass_on(source);
  }
  const Model model(source.spec, {.lora = state.lora,
                                  .frozen_dtype = source.frozen_dtype(),
                                  .base_bits = parse_count(state.recipe.at("--base-bits")).value_or(0),
                                  .small_moments = state.recipe.at("--optimizer") == "adamw-8bit"});

  const Workspace workspace{Threads(available_cores())};
  SnapshotTensors tensors(snapshot, manifest);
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
    tensors.load(layer);
    stream.write(layer, workspace, sink);
    layer.release();
  };
  write_folder_atomically(request.out, [&](const fs::path& folder) {
    if (const auto warning = write_model(folder, model, description, request.dtype, write_layer)) {
      console.warn(*warning);
    }
    if (!state.lora) return;
    require_base(kWeightsKey, combine_hashes(hashes));
    // `transformers` would apply an adapter that lay beside the merged weights a second time.
    make_folder(folder / "adapter");
    write_adapter(folder / "adapter", model, base, write_layer);
  });
  console.say("Wrote {} from step {}{}", request.out.string(), state.progress.step,
              state.lora ? ", merged, with the adapter in adapter/" : "");
}

}  // namespace

void export_snapshot(const Console& console, const ExportRequest& given) {
  ExportRequest request = given;
  request.out = request.out.has_filename() ? request.out : request.out.parent_path();
  require_writable_folder(request.out, "--out");
  if (fs::exists(request.out) && !fs::is_empty(request.out)) {
    throw InputError("--out {} is not empty. Name a new folder.", request.out.string());
  }
  const bool one = fs::exists(request.from / "manifest.json");
  const std::vector<fs::path> snapshots = one ? std::vector{request.from} : list_snapshots(request.from);
  for (const fs::path& snapshot : snapshots) {
    try {
      return export_one(console, request, snapshot);
    } catch (const DamagedSnapshot& error) {
      console.warn(damage_warning(snapshot, error.what()));
    }
  }
  throw InputError("{} holds no whole snapshot. Name a run's --out folder, or a folder in its snapshots/.",
                   request.from.string());
}

}  // namespace stagecoach
