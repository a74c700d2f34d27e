#pragma once

#include <string>
#include <vector>

#include "kernels/routing.h"

namespace stagecoach {

/// Names are relative to the mixture's prefix, and a part without one is left out.
struct RouterSpec {
  Routing routing;
  std::string module = "gate";
  bool bias = false;
  /// A buffer that is added to the probabilities for the choice alone.
  std::string favour{};
  /// The gain of an RMSNorm of the router's own. Its result is then divided by the root of the width.
  std::string gain{};
  /// A chosen expert's weight is multiplied by `scale`, and by that expert's element of this tensor.
  std::string expert_scales{};
  float scale = 1;
};

/// A mixture of experts. Its branch has no linear modules of its own.
struct MixtureSpec {
  /// What the names of its tensors start with, in the block.
  std::string prefix;
  size_t experts = 0;
  /// Of each expert's activation.
  size_t width = 0;
  RouterSpec router;
  /// An expert's modules: the gate and the values, or one for both.
  std::vector<std::string> expand{"gate_proj", "up_proj"};
  std::string project = "down_proj";
  /// As in gpt-oss: weights of [inputs, outputs], biases, and the activation of kernels/clamped_swiglu.h.
  bool clamped = false;
  /// Of the experts' input, which the router does not see. It goes with `RouterSpec::gain`.
  std::string norm{};
};

}  // namespace stagecoach
