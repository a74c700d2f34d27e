#include "model/files/model_folder.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/durable.h"
#include "base/json.h"
#include "model/files/file_names.h"

namespace stagecoach {
namespace {

void write_weights(const fs::path& path, const Model& model, const WeightStream& stream, LayerWriter write_layer) {
  File file = File::create(path);
  file.append(stream.header(model));
  for (const auto& layer : model.layers()) {
    write_layer(*layer, stream, [&](std::span<const std::byte> piece) { file.append(piece); });
  }
  file.sync();
}

std::string adapter_config(const Model& model, const std::string& base) {
  const ModelSpec& spec = model.spec();
  const LoraSettings& lora = model.options().lora.value();
  const Json config = {
      {"peft_type", "LORA"},
      {"task_type", "CAUSAL_LM"},
      {"base_model_name_or_path", base},
      {"r", lora.rank},
      {"lora_alpha", lora.alpha == std::floor(lora.alpha) ? Json(std::llround(lora.alpha)) : Json(lora.alpha)},
      {"lora_dropout", 0.0},
      {"bias", "none"},
      {"fan_in_fan_out", spec.transposed_weights},
      {"target_modules", model.adapted_modules()},
      {"inference_mode", true}};
  return dump_json(config, 2) + "\n";
}

}  // namespace

void write_model(const fs::path& folder, const Model& model, const ModelDescription& description, Dtype dtype,
                 LayerWriter write_layer) {
  write_weights(folder / kWeightsFile, model, {.dtype = dtype}, write_layer);
  description.write(folder, dtype);
}

void write_adapter(const fs::path& folder, const Model& model, const std::string& base, LayerWriter write_layer) {
  write_weights(folder / "adapter_model.safetensors", model, {.adapter = true}, write_layer);
  write_atomically(folder / "adapter_config.json", adapter_config(model, base));
}

}  // namespace stagecoach
