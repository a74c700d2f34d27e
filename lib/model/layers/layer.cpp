#include "model/layers/layer.h"

namespace stagecoach {

bool Layer::keeps_codes_of(const std::string& tensor) const {
  return frozen() && spec_.codes && spec_.codes->fits_panels() && spec_.is_coded(tensor) &&
         (options_.base_bits == 0 || bits_of(spec_.codes->coding) <= options_.base_bits);
}

Parameter& Layer::add_parameter(std::vector<NamedTensor> tensors, Initializer initializer) {
  const bool coded = std::ranges::any_of(tensors, [&](const NamedTensor& one) { return spec_.is_coded(one.name); });
  const Dtype dtype = coded                                 ? Dtype::kF32
                      : is_in_block(index_, spec_.layers()) ? options_.frozen_dtype
                                                            : spec_.table_dtype.value_or(options_.frozen_dtype);
  return parameters_.emplace_back(std::move(tensors), initializer, frozen() ? Role::kFrozen : Role::kTrained, dtype);
}

Parameter& Layer::add_weight(std::vector<NamedTensor> tensors, float deviation, bool inputs_in_rows, bool looked_up) {
  const Initializer normal{Initializer::Kind::kNormal, deviation};
  Parameter& weight = is_head() ? add_savable(tensors.front(), normal) : add_parameter(std::move(tensors), normal);
  const Dtype dtype = weight.shape.dtype;
  const bool bf16 = precision_of(engines().floats) == Precision::kBf16;
  const bool in_block = is_in_block(index_, spec_.layers());
  const auto stays = [&](const NamedTensor& tensor) { return keeps_codes_of(tensor.name); };
  if (spec_.codes && std::ranges::all_of(weight.tensors, stays)) {
    weight.use = {.inputs_in_rows = inputs_in_rows, .coding = spec_.codes->coding};
  } else if (!weight.trainable() && options_.base_bits > 0 && in_block) {
    weight.use = {.inputs_in_rows = inputs_in_rows, .coding = coding_in(options_.base_bits)};
  } else if (engines().integers && in_block) {
    weight.use = {.inputs_in_rows = inputs_in_rows, .banded_alone = !weight.trainable()};
  } else if (weight.trainable()) {
    // A float32 copy would add a quarter to the model's memory, and a hundredth to its speed.
    weight.use = {inputs_in_rows, bf16 ? std::optional(Precision::kBf16) : std::nullopt, false};
  } else if (dtype == Dtype::kBf16) {
    weight.use = {inputs_in_rows, Precision::kBf16, true};
  } else if (bf16 && !options_.training && !(looked_up && options_.base_bits > 0)) {
    // Nothing will be exported, so only the embedding needs the numbers as they were.
    weight.use = {inputs_in_rows, Precision::kBf16, !looked_up};
  } else {
    weight.use = {inputs_in_rows, dtype == Dtype::kF32 ? std::optional(Precision::kF32) : std::nullopt,
                  dtype == Dtype::kF32};
  }
  // Logits in 8 bits would cost some models half a percent of their loss, which is more than all else together.
  weight.use.int8_forward = engines().integers && in_block;
  weight.use.int8_backward = engines().integers && options_.training;
  return weight;
}

}  // namespace stagecoach
