#include "model/layers/layer.h"

namespace stagecoach {

Parameter& Layer::add_weight(std::vector<NamedTensor> tensors, float deviation, bool inputs_in_rows, bool looked_up) {
  Parameter& weight = add_parameter(std::move(tensors), {Initializer::Kind::kNormal, deviation});
  const Dtype dtype = weight.shape.dtype;
  const bool bf16 = options_.precision == Precision::kBf16;
  if (weight.trainable()) {
    // A float32 copy would add a quarter to the model's memory, and a hundredth to its speed.
    weight.use = {inputs_in_rows, bf16 ? std::optional(Precision::kBf16) : std::nullopt, false};
  } else if (options_.base_bits > 0 && is_in_block(index_, spec_.layers())) {
    weight.use = {.inputs_in_rows = inputs_in_rows, .bits = options_.base_bits};
  } else if (dtype == Dtype::kBf16) {
    weight.use = {inputs_in_rows, Precision::kBf16, true};
  } else if (bf16 && !options_.training && !(looked_up && options_.base_bits > 0)) {
    // Nothing will be exported, so only the embedding needs the numbers as they were.
    weight.use = {inputs_in_rows, Precision::kBf16, !looked_up};
  } else {
    weight.use = {inputs_in_rows, dtype == Dtype::kF32 ? std::optional(Precision::kF32) : std::nullopt,
                  dtype == Dtype::kF32};
  }
  return weight;
}

}  // namespace stagecoach
