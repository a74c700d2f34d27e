#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/numbers.h"
#include "kernels/engine.h"
#include "tensor/dtype.h"

namespace stagecoach {

/// The two tensors in which `transformers` holds a block's experts.
inline constexpr std::string_view kExpertsGateUp = "gate_up_proj";
inline constexpr std::string_view kExpertsDown = "down_proj";

/// The LoRA targets that stand for those two, and for every linear module of the blocks.
inline constexpr std::string_view kExpertsTarget = "experts";
inline constexpr std::string_view kAllLinearTarget = "all-linear";

struct LoraSize {
  size_t rank = 0;
  /// The update is scaled by alpha / rank.
  double alpha = 0;

  float scale() const { return static_cast<float>(ratio(alpha, rank)); }
  bool operator==(const LoraSize&) const = default;
};

/// What only an adapter that `peft` wrote can have. Names are as `ModelSpec::bare_name` gives them.
struct AdapterLayout {
  /// Unless it is empty, just these modules are adapted, each with its own size.
  std::map<std::string, LoraSize> modules{};
  /// The tensors that are trained whole: tables and norms.
  std::set<std::string> saved{};
  /// DoRA: each output's weights are scaled to a length that is trained.
  bool dora = false;
  /// It gives a tied model's head other numbers than the embedding.
  bool unties = false;
  /// Of its tables, if that is not the model's.
  size_t vocab_size = 0;
  /// Its lora_A has the experts' outputs, and its lora_B their inputs, as before `peft` 0.19.
  bool swaps_expert_sides = false;
};

struct LoraSettings {
  size_t rank = 0;
  double alpha = 0;
  /// A module is adapted if its name ends with one of these, as in `peft`. Empty for all in the blocks.
  std::vector<std::string> targets;
  /// Those whose rows of the embedding and the head are trained too.
  std::vector<Token> tokens{};
  AdapterLayout layout{};

  bool names(std::string_view module) const {
    return std::ranges::any_of(
        targets, [&](const std::string& target) { return module == target || module.ends_with("." + target); });
  }
  bool lists(std::string_view target) const { return std::ranges::count(targets, target) > 0; }
  bool adapts(std::string_view module) const { return targets.empty() || lists(kAllLinearTarget) || names(module); }

  /// Nothing if the module is not adapted. `bare` is its name in the layout.
  std::optional<LoraSize> size_for(std::string_view module, const std::string& bare, bool in_block) const {
    if (!layout.modules.empty()) {
      return layout.modules.contains(bare) ? std::optional(layout.modules.at(bare)) : std::nullopt;
    }
    return (in_block ? adapts(module) : names(module)) ? std::optional(LoraSize{rank, alpha}) : std::nullopt;
  }
  /// The same for one of the two tensors of a block's experts.
  std::optional<LoraSize> size_for_experts(const std::string& bare) const {
    if (!layout.modules.empty()) return size_for(bare, bare, true);
    return lists(kExpertsTarget) ? std::optional(LoraSize{rank, alpha}) : std::nullopt;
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
