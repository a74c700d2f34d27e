#pragma once

#include "base/numbers.h"
#include "kernels/engine.h"

namespace stagecoach {

/// One microbatch, as the planner assumes it.
struct Workload {
  size_t tokens = 0;
  size_t seq_len = 0;
  size_t threads = 1;
  /// The share of the tokens that are targets.
  double target_share = 1;

  /// Of a microbatch in a tree. No spans stand for whole sequences.
  struct Tree {
    size_t spans = 0;
    /// The prefix microbatches' tokens, and how many of them all of its own tokens come after.
    size_t earlier_tokens = 0;
    size_t past = 0;
    /// The most that it can have.
    size_t targets = 0;
  };
  Tree tree{};
  /// Of a microbatch without a tree.
  size_t sequences = 1;
  /// The slices of the head that the last stage has. The last layer does the work of them all.
  size_t last_slices = 1;

  size_t most_predictions() const { return tree.spans > 0 ? tree.targets : tokens; }
};

/// What a layer needs for one microbatch. Time is in operations: one is what a large float32 product
/// takes for a multiplication or an addition, and other work is weighed against that.
struct LayerCost {
  double forward = 0;
  double input = 0;
  double weight = 0;
  /// Refilling the tape, which does not need the layer's output.
  double recompute = 0;
  /// The arithmetic that the mathematics asks for in F, I and W together.
  double useful_flops = 0;

  /// On the tape after F, and between I and W.
  size_t kept_bytes = 0;
  size_t deferred_bytes = 0;
  /// The most in use at once during F, and during I, the tape and the result included.
  size_t forward_bytes = 0;
  size_t backward_bytes = 0;
  /// What it also keeps as a prefix microbatch, for those that continue it. Training adds a gradient of that size.
  size_t shared_bytes = 0;

  double operations() const { return forward + input + weight; }
};

/// A pass over memory, for each element.
inline constexpr double kPassOperations = 20;

/// The time of a multiplication or an addition. AVX512-BF16 does two at once, and VNNI four, less what the scales take.
/// AMX, which waits for the caches, is about as fast as VNNI. Arm's times follow its instructions' rates.
constexpr double operation_time(Engine engine) {
  switch (engine) {
    case Engine::kFloats:
      return 1;
    case Engine::kWideCodes:
      return 0.62;
    case Engine::kAmx:
    case Engine::kVnni:
    case Engine::kBfmmla:
    case Engine::kSdot:
      return 0.27;
    case Engine::kI8mm:
      return 0.17;
    default:
      return 0.5;
  }
}

/// Reading a weight from memory and making bands of it, for each element.
inline constexpr double kBandingOperations = 80;

/// Each factor is packed or fetched before it is multiplied, which small products feel.
constexpr double product_operations(size_t rows, size_t depth, size_t cols, Engine engine = Engine::kFloats) {
  constexpr double kPacking = 12;
  constexpr double kRotating = 24;
  const double rounding = precision_of(engine) == Precision::kInt8 ? kRotating : 0;
  const auto m = static_cast<double>(rows);
  const auto k = static_cast<double>(depth);
  const auto n = static_cast<double>(cols);
  return 2 * m * k * n * operation_time(engine) + kPacking * (m * k + k * n) + rounding * m * k;
}

}  // namespace stagecoach
