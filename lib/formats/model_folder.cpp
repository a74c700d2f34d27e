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
    tensor.copy([&](std::span<const std::byte> piece) { file.append(piece); });
  }
  file.sync();
}

/// Whether LoRA trains a tied model's one table whole.
bool saves_tied_table(const ModelSpec& spec, const LoraSettings& lora) {
  return spec.tied && lora.layout.saved.contains(spec.head + ".weight");
}

/// Adds the tensor `name` to a file again, as `second_name`.
void repeat_tensor(const fs::path& path, const std::string& name, const std::string& second_name) {
  const SafetensorsFile original(path);
  std::vector<TensorHeading> headings;
  for (const auto& [own, stored] : original.tensors()) {
    headings.push_back({own, stored.shape, Dtype::kF32, &stored});
    if (own == name) headings.push_back({second_name, stored.shape, Dtype::kF32, &stored});
  }
  fs::remove(path);
  File file = File::create(path);
  file.append(safetensors_header(headings));
  for (const TensorHeading& heading : headings) {
    original.copy(*heading.like, [&](std::span<const std::byte> piece) { file.append(piece); });
  }
  file.sync();
}

Json number_as_typed(double number) { return number == std::floor(number) ? Json(std::llround(number)) : Json(number); }

/// As `peft` names a module of an `AdapterLayout`.
std::string whole_name(const ModelSpec& spec, const std::string& bare) {
  return bare == spec.head ? bare : spec.body_prefix + bare;
}

Json target_modules(const Model& model) {
  const std::vector<std::string> modules = model.adapted_modules();
  if (!model.spec().wrapped || modules.empty()) return modules;
  // A list would match the modules of a vision tower too.
  const auto in_blocks =
      static_cast<size_t>(std::ranges::count_if(model.spec().linear_modules(), [&](const std::string& module) {
        return std::ranges::count(modules, module) > 0;
      }));
  const auto tables = modules.begin() + static_cast<std::ptrdiff_t>(in_blocks);
  std::vector<std::string> patterns(tables, modules.end());
  if (in_blocks > 0) {
    patterns.push_back(fmt::format(R"(.*language_model\..*\.({}))", join({modules.begin(), tables}, "|")));
  }
  return join(patterns, "|");
}

void describe_layout(const ModelSpec& spec, const LoraSettings& lora, Json& config) {
  const AdapterLayout& layout = lora.layout;
  if (layout.dora) config["use_dora"] = true;
  if (!layout.modules.empty()) config["target_modules"] = Json::array();
  for (const auto& [bare, size] : layout.modules) {
    const std::string module = whole_name(spec, bare);
    config[is_of_experts(module) ? "target_parameters" : "target_modules"].push_back(module);
    if (size.rank != lora.rank) config["rank_pattern"][module] = size.rank;
    if (size.alpha != lora.alpha) config["alpha_pattern"][module] = number_as_typed(size.alpha);
  }
  std::set<std::string> saved;
  for (const std::string& tensor : layout.saved) saved.insert(whole_name(spec, tensor.substr(0, tensor.rfind('.'))));
  if (saves_tied_table(spec, lora)) {
    saved.erase(spec.head);
    config["ensure_weight_tying"] = true;
  }
  for (const DenseSpec& dense : spec.classifies() ? spec.classifier.dense : std::vector<DenseSpec>()) {
    saved.emplace(split(spec.bare_name(dense.name), '.').front());
  }
  if (!saved.empty()) config["modules_to_save"] = saved;
}

std::string adapter_config(const Model& model, const AdapterBase& base) {
  const ModelSpec& spec = model.spec();
  const LoraSettings& lora = model.options().lora.value();
  Json config = {{"peft_type", "LORA"},
                 {"task_type", spec.classifies() ? "SEQ_CLS"
                               : spec.embeds()   ? "FEATURE_EXTRACTION"
                                                 : "CAUSAL_LM"},
                 {"base_model_name_or_path", base.name},
                 {"revision", base.commit.empty() ? Json() : Json(base.commit)},
                 {"r", lora.rank},
                 {"lora_alpha", number_as_typed(lora.alpha)},
                 {"lora_dropout", 0.0},
                 {"bias", "none"},
                 {"fan_in_fan_out", spec.transposed_weights},
                 {"target_modules", target_modules(model)},
                 {"inference_mode", true}};
  if (spec.wrapped) {
    // For CAUSAL_LM, `peft` would load no such model, or only its text model, whose modules have other names.
    config["task_type"] = nullptr;
    config["auto_mapping"] = {{"base_model_class", "AutoModelForImageTextToText"}, {"parent_library", "transformers"}};
  }
  describe_layout(spec, lora, config);
  if (model.adapts_experts() && lora.layout.modules.empty()) {
    for (const std::string_view tensor : {kExpertsGateUp, kExpertsDown}) {
      config["target_parameters"].push_back(fmt::format("{}.{}", spec.experts_module, tensor));
    }
  }
  // Nothing else tells which of the experts' sides lora_A has.
  if (config.contains("target_parameters")) {
    config["peft_version"] = lora.layout.swaps_expert_sides ? "0.18.0" : "0.19.1";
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
  if (const ModelSpec& spec = model.spec(); saves_tied_table(spec, model.options().lora.value())) {
    // `peft` wants it under both names.
    repeat_tensor(folder / kAdapterWeightsFile, peft_name(spec.table_module(), ".weight"),
                  peft_name(spec.head, ".weight"));
  }
  publish_file(folder / kAdapterConfigFile, adapter_config(model, base));
  base.write_record(folder, destination);
}

}  // namespace stagecoach
