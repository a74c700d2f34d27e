#include "train/saving/export.h"

#include "base/durable.h"
#include "comm/collectives.h"
#include "hub/file_names.h"
#include "model/files/model_folder.h"
#include "train/saving/shared_weights.h"

namespace stagecoach {

ModelDescription describe_export(const ModelSource& source, const Dataset* data) {
  ModelDescription description(source);
  if (!data) return description;
  const DataSummary& summary = data->summary();
  if (summary.stop_token) description.stop_at(*summary.stop_token);
  description.set_chat_template(summary.replacing_template);
  return description;
}

void export_trained(World& world, const Console& console, const Settings& settings, const Worker& worker,
                    const ModelDescription& description, const CardWriter& write_card) {
  constexpr Purpose kPurpose{"the weights to export"};
  const Model& model = worker.model();
  const bool lora = model.options().lora.has_value();
  const WeightStream weights{.dtype = settings.save_dtype};
  const bool shared = world.size() > 1 && settings.snapshots();
  if (!world.is_root()) {
    const auto send = [&](const WeightStream& stream) {
      for (const Layer* layer : worker.layers()) {
        stream.write(*layer, worker.workspace(), [&](std::span<const std::byte> piece) {
          world.wait(world.send(piece, 0, kCollectiveTag, kPurpose));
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
      pass_bytes(world, owner, 0, buffer.bytes().first(size), kPurpose);
      sink(buffer.bytes().first(size));
    }
  };
  if (lora) {
    write_folder_atomically(settings.out / "adapter", [&](const fs::path& folder) {
      write_adapter(folder, model, settings.model, write_layer);
      description.write_companions(folder);
      if (write_card) write_card(folder, true);
    });
  }
  write_folder_atomically(settings.out / "model", [&](const fs::path& folder) {
    if (shared) {
      const auto overflowed =
          write_weights_together(world, worker, weights, folder / kWeightsFile, description.passed());
      description.write(folder, settings.save_dtype);
      if (overflowed) console.warn(overflow_warning(model.spec(), *overflowed));
    } else if (const auto warning = write_model(folder, model, description, settings.save_dtype, write_layer)) {
      console.warn(*warning);
    }
    if (write_card) write_card(folder, false);
  });
}

}  // namespace stagecoach
