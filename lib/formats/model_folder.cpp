#include "formats/model_folder.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/error.h"
#include "base/json.h"
#include "base/publish.h"
#include "base/strings.h"
#include "hub/file_names.h"

namespace stagecoach {
namespace {

void write_weights(const fs::path& path, const Model& model, const WeightStream& stream, LayerWriter write_layer,
                   std::span<const PassedTensor> passed = {}) {
  File file = File::create(path);
  file.append(stream.header(model, passed));
  for (const auto& layer : model.layers()) {
    write_layer(*layer, stream, [&](std::span<const std::byte> piece) {
      if (has_overflow(stream, piece)) {
        throw InputError("{}. Use bf16 or f32.", overflow_message(model.spec(), layer->index()));
      }
      file.append(piece);
    });
  }
  for (const PassedTensor& tensor : passed) {
    tensor.file->copy(*tensor.stored, [&](std::span<const std::byte> piece) { file.append(piece); });
  }
  file.sync();
}

std::string adapter_config(const Model& model, const AdapterBase& base) {
  const ModelSpec& spec = model.spec();
  const LoraSettings& lora = model.options().lora.value();
  // A list would match the modules of a vision tower too.
  const Json targets = spec.wrapped
                           ? Json(fmt::format(R"(.*language_model\..*\.({}))", join(model.adapted_modules(), "|")))
                           : Json(model.adapted_modules());
  Json config = {
      {"peft_type", "LORA"},
      {"task_type", spec.classifies() ? "SEQ_CLS"
                    : spec.embeds()   ? "FEATURE_EXTRACTION"
                                      : "CAUSAL_LM"},
      {"base_model_name_or_path", base.name},
      {"revision", base.commit.empty() ? Json() : Json(base.commit)},
      {"r", lora.rank},
      {"lora_alpha", lora.alpha == std::floor(lora.alpha) ? Json(std::llround(lora.alpha)) : Json(lora.alpha)},
      {"lora_dropout", 0.0},
      {"bias", "none"},
      {"fan_in_fan_out", spec.transposed_weights},
      {"target_modules", targets},
      {"inference_mode", true}};
  if (spec.classifies()) {
    std::set<std::string> modules;
    for (const DenseSpec& dense : spec.classifier.dense) {
      modules.emplace(split(spec.bare_name(dense.name), '.').front());
    }
    config["modules_to_save"] = modules;
  }
  if (!lora.tokens.empty()) {
    config[AdapterConfig::kTokensKey][spec.body_prefix + spec.token_table] = lora.tokens;
    if (!spec.tied) config[AdapterConfig::kTokensKey][spec.head] = lora.tokens;
  }
  return dump_json(config, 2) + "\n";
}

}  // namespace

bool has_overflow(const WeightStream& stream, std::span<const std::byte> piece) {
  const std::span halves(reinterpret_cast<const std::uint16_t*>(piece.data()), piece.size() / 2);
  return stream.dtype == Dtype::kF16 &&
         std::ranges::any_of(halves, [](std::uint16_t half) { return (half & 0x7fff) == 0x7c00; });
}

std::string overflow_message(const ModelSpec& spec, size_t layer) {
  return fmt::format("--save-dtype f16 cannot hold weights beyond 65,504, and the layer \"{}\" has some",
                     layer_name(spec, layer));
}

void write_model(const fs::path& folder, const Model& model, const ModelDescription& description, Dtype dtype,
                 LayerWriter write_layer) {
  write_dense_modules(folder, model, dtype, write_layer);
  write_weights(folder / kWeightsFile, model, {.dtype = dtype}, write_layer, description.passed());
  description.write(folder, dtype);
}

void write_dense_modules(const fs::path& folder, const Model& model, Dtype dtype, LayerWriter write_layer) {
  for (const WeightStream& stream : WeightStream::of_modules(model.spec(), dtype)) {
    make_folder(folder / stream.module);
    write_weights(folder / stream.module / kWeightsFile, model, stream, write_layer);
  }
}

void write_adapter(const fs::path& folder, const fs::path& destination, const Model& model, const AdapterBase& base,
                   LayerWriter write_layer) {
  write_weights(folder / kAdapterWeightsFile, model, {.adapter = true}, write_layer);
  publish_file(folder / kAdapterConfigFile, adapter_config(model, base));
  base.write_record(folder, destination);
}

}  // namespace stagecoach
