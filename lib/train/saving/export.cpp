#include "train/saving/export.h"

#include "base/machine.h"
#include "comm/collectives.h"
#include "data/chat_template.h"
#include "model/files/weight_stream.h"
#include "train/saving/recipe.h"
#include "train/saving/snapshot_folder.h"
#include "train/saving/snapshot_tensors.h"

namespace stagecoach {
namespace {

/// Appends one layer's part of a stream to the file.
using LayerWriter = FunctionRef<void(Layer&, const WeightStream&, File&)>;

void write_weights(const fs::path& path, const Model& model, const WeightStream& stream, LayerWriter write_layer) {
  File file = File::create(path);
  file.append(stream.header(model));
  for (const auto& layer : model.layers()) write_layer(*layer, stream, file);
  file.sync();
}

void write_adapter(const fs::path& folder, const Model& model, const std::string& base, LayerWriter write_layer) {
  write_weights(folder / "adapter_model.safetensors", model, {.adapter = true}, write_layer);
  write_atomically(folder / "adapter_config.json", adapter_config(model, base));
}

void write_model(const fs::path& folder, const Model& model, const ModelDescription& description, Dtype dtype,
                 LayerWriter write_layer) {
  write_weights(folder / "model.safetensors", model, {.dtype = dtype}, write_layer);
  description.write(folder, dtype);
}

/// Fills a folder beside `target`, and puts it in its place only once it is whole.
void write_folder(const fs::path& target, FunctionRef<void(const fs::path&)> fill) {
  const fs::path draft = target.parent_path() / ("." + target.filename().string() + ".unfinished");
  fs::remove_all(draft);
  make_folder(draft);
  try {
    fill(draft);
  } catch (...) {
    std::error_code ignored;
    fs::remove_all(draft, ignored);
    throw;
  }
  replace_folder(draft, target);
}

void export_one(const Console& console, const ExportRequest& request, const fs::path& snapshot) {
  const Manifest manifest = Manifest::read(snapshot);
  const RunState& state = manifest.state;

  ModelSource source = ModelSource::find((snapshot / "model").string(), HubFiles::kTokenizer, console.notes());
  const ModelDescription description(source);
  const std::string& base = request.base_model.empty() ? state.base_model : request.base_model;
  const auto require_base = [&](const char* key, std::uint64_t hash) {
    if (recipe_hash(hash) == state.recipe.at(key)) return;
    throw InputError("{} is not the model that this adapter was trained on. Name that one with --model.", base);
  };
  if (state.lora) {
    source = ModelSource::find(base, state.from_scratch ? HubFiles::kConfig : HubFiles::kAll, console.notes());
    require_base(kConfigKey, source.config_fingerprint());
  }
  const Model model(source.spec, {.lora = state.lora, .frozen_dtype = source.frozen_dtype()});

  const Workspace workspace{Threads(available_cores())};
  SnapshotTensors tensors(snapshot, manifest);
  std::vector<std::uint64_t> hashes(model.layers().size());
  const auto write_layer = [&](Layer& layer, const WeightStream& stream, File& file) {
    if (state.lora && !stream.adapter) {
      source.load(layer, workspace, state.seed);
      hashes[layer.index()] = hash_weights(layer, false);
    } else {
      for (Parameter& parameter : layer.parameters()) parameter.allocate(workspace);
    }
    tensors.load(layer);
    stream.write(layer, workspace, [&](std::span<const std::byte> piece) { file.append(piece); });
    layer.release();
  };
  write_folder(request.out, [&](const fs::path& folder) {
    write_model(folder, model, description, request.dtype, write_layer);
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

ModelDescription describe_export(const Job& job) {
  ModelDescription description(job.source);
  if (!job.data.dataset) return description;
  const DataSummary& summary = job.data.dataset->summary();
  if (summary.stop_token) description.stop_at(*summary.stop_token);
  if (!summary.chat_template.empty() && !job.settings.chat_template.empty()) {
    description.set_chat_template(ChatTemplate::load(job.source.folder, job.settings.chat_template).jinja());
  }
  return description;
}

void export_trained(World& world, const Job& job, const Worker& worker, const ModelDescription& description) {
  constexpr Purpose kPurpose{"the weights to export"};
  const Model& model = *job.model;
  const Settings& settings = job.settings;
  const bool lora = model.options().lora.has_value();
  if (!world.is_root()) {
    const auto send = [&](const WeightStream& stream) {
      for (const Layer* layer : worker.layers()) {
        stream.write(*layer, worker.workspace(), [&](std::span<const std::byte> piece) {
          world.wait(world.send(piece, 0, kCollectiveTag, kPurpose));
        });
      }
    };
    if (worker.replica() == 0 && lora) send({.adapter = true});
    if (worker.replica() == 0) send({.dtype = settings.save_dtype});
    return;
  }

  const auto write_layer = [&](Layer& layer, const WeightStream& stream, File& file) {
    const size_t owner = job.plan.layout.rank_of_layer(layer.index());
    if (owner == 0)
      return stream.write(layer, worker.workspace(), [&](std::span<const std::byte> piece) { file.append(piece); });
    for (const size_t size : stream.piece_sizes(layer)) {
      Tensor buffer = worker.workspace().floats(1, ceil_div(size, sizeof(float)));
      pass_bytes(world, owner, 0, buffer.bytes().first(size), kPurpose);
      file.append(buffer.bytes().first(size));
    }
  };
  if (lora)
    write_folder(settings.out / "adapter",
                 [&](const fs::path& folder) { write_adapter(folder, model, settings.model, write_layer); });
  write_folder(settings.out / "model", [&](const fs::path& folder) {
    write_model(folder, model, description, settings.save_dtype, write_layer);
  });
}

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
      console.warn(fmt::format("the snapshot {} is damaged, and is not used: {}", snapshot.string(), error.what()));
    }
  }
  throw InputError("{} holds no whole snapshot. Name a run's --out folder, or a folder in its snapshots/.",
                   request.from.string());
}

}  // namespace stagecoach
