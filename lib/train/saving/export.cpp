#include "train/saving/export.h"

#include "base/publish.h"
#include "comm/collectives.h"
#include "formats/model_folder.h"
#include "hub/file_names.h"
#include "train/saving/model_card.h"
#include "train/saving/shared_weights.h"

namespace stagecoach {

namespace {

constexpr Purpose kExporting{"the weights to export"};

/// `--save-dtype`, unless that cannot hold the weights. A refusal here could cost a whole run.
Dtype dtype_to_save(World& world, const Console& console, const Worker& worker, Dtype wanted) {
  if (wanted != Dtype::kF16) return wanted;
  const WeightStream stream{.dtype = wanted};
  std::vector<size_t> too_large;
  for (const Layer* layer : worker.layers()) {
    stream.write(*layer, worker.workspace(), [&](std::span<const std::byte> piece) {
      if (has_overflow(stream, piece)) too_large = {layer->index()};
    });
  }
  for (const std::vector<size_t>& layers : exchange_lists(world, too_large, kExporting)) {
    if (layers.empty()) continue;
    console.warn(overflow_message(worker.model().spec(), layers.front()) + ", so the model is saved as f32.");
    return Dtype::kF32;
  }
  return wanted;
}

}  // namespace

ModelDescription describe_export(const ModelSource& source, const Dataset* data) {
  ModelDescription description(source);
  if (!data) return description;
  const DataSummary& summary = data->summary();
  if (summary.stop_token) description.stop_at(*summary.stop_token);
  description.set_chat_template(summary.replacing_template);
  return description;
}

void export_trained(World& world, const Console& console, const Settings& settings, const Worker& worker,
                    const ModelDescription& description, const AdapterBase& base, CardText card) {
  const Model& model = worker.model();
  const bool lora = model.options().lora.has_value();
  const WeightStream weights{.dtype = dtype_to_save(world, console, worker, settings.save_dtype)};
  const bool shared = world.size() > 1 && settings.snapshots();
  if (!world.is_root()) {
    const auto send = [&](const WeightStream& stream) {
      for (const Layer* layer : worker.layers()) {
        stream.write(*layer, worker.workspace(), [&](std::span<const std::byte> piece) {
          world.wait(world.send(piece, 0, kCollectiveTag, kExporting));
        });
      }
    };
    if (worker.replica() == 0 && lora) send({.adapter = true});
    if (worker.replica() == 0 && !shared) send(weights);
    if (shared) write_weights_together(world, worker, weights, "", {});
    return;
  }

  const auto write_layer = [&](Layer& layer, const WeightStream& stream, ByteSink sink) {
    const size_t owner = worker.layout().rank_of_layer(layer.index());
    if (owner == 0) return stream.write(layer, worker.workspace(), sink);
    for (const size_t size : stream.piece_sizes(layer)) {
      Tensor buffer = worker.workspace().floats(1, ceil_div(size, sizeof(float)));
      pass_bytes(world, owner, 0, buffer.bytes().first(size), kExporting);
      sink(buffer.bytes().first(size));
    }
  };
  const auto publish = [&](bool adapter, FunctionRef<void(const fs::path&)> write_files) {
    const fs::path target = settings.out / (adapter ? "adapter" : "model");
    console.warn_of(publish_folder(
        target, adapter ? kAdapterConfigFile : kConfigFile, IfTaken::kReplace, [&](const fs::path& folder) {
          write_files(folder);
          publish_file(folder / (is_foreign(target, kCardFile) ? kSecondCardFile : kCardFile), card(adapter));
        }));
  };
  if (lora) {
    publish(true, [&](const fs::path& folder) {
      write_adapter(folder, settings.out / "adapter", model, base, write_layer);
      description.write_companions(folder);
    });
  }
  publish(false, [&](const fs::path& folder) {
    if (!shared) return write_model(folder, model, description, weights.dtype, write_layer);
    write_weights_together(world, worker, weights, folder / kWeightsFile, description.passed());
    description.write(folder, weights.dtype);
  });
}

}  // namespace stagecoach
