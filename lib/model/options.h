#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/numbers.h"
#include "kernels/engine.h"
#include "tensor/dtype.h"

namespace stagecoach {

struct LoraSettings {
  size_t rank = 0;
  /// The update is scaled by alpha / rank.
  double alpha = 0;
  /// A module is adapted if its name ends with one of these, as in `peft`. Empty for all in the blocks.
  std::vector<std::string> targets;
  /// Those whose rows of the embedding and the head are trained too.
  std::vector<Token> tokens{};

  bool adapts(std::string_view module) const {
    for (const std::string& target : targets) {
      if (module == target || module.ends_with("." + target)) return true;
    }
    return targets.empty();
  }
};

/// How a model will be used.
struct ModelOptions {
  /// The longest sequence.
  size_t positions = 1;
  /// Without this, or with LoRA, the model's own weights are frozen.
  bool training = true;
  std::optional<LoraSettings> lora{};
  Dtype frozen_dtype = Dtype::kF32;
  Engines engines{};
  /// 4 or 8 to quantize the blocks' frozen linear layers, or 0.
  size_t base_bits = 0;

  /// The weight of a mixture's load-balancing loss.
  double router_loss = 0;
  /// The head is so many layers, each with a slice of the vocabulary. A `Model` lowers it to what is possible.
  size_t head_slices = 1;
};

}  // namespace stagecoach
