#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "optim/sharding.h"

namespace stagecoach {

struct UpdateRule;

const UpdateRule& adamw();
/// With the moments of matrices in 8 bits.
const UpdateRule& adamw_8bit();
/// All that `--optimizer` can name.
inline std::vector<const UpdateRule*> update_rules() { return {&adamw(), &adamw_8bit()}; }

struct OptimizerSettings {
  const UpdateRule* rule = &adamw();
  double beta1 = 0.9;
  double beta2 = 0.95;
  /// Only for matrices.
  double weight_decay = 0.1;
  /// The largest gradient norm. 0 turns the clip off.
  double clip = 1;
};

/// One step's update of some consecutive elements of a parameter.
struct Update {
  /// From 1.
  size_t step = 0;
  double learning_rate = 0;
  double weight_decay = 0;
  /// The clip's factor.
  double gradient_scale = 1;

  std::span<float> weights{};
  std::span<float> gradients{};
  /// Unless the state is floats, the elements lie in one named tensor, and start at its element `first`.
  StateFormat format{};
  size_t first = 0;
  /// As the rule names them. The elements have `words` of each.
  std::span<Tensor> tensors{};
  Range words{};

  std::span<float> state(size_t index) const { return tensors[index].floats().subspan(words.begin, words.size()); }
};

/// An optimizer's mathematics. The planner, the snapshots and the replicas need nothing else of it.
struct UpdateRule {
  std::string_view name;
  /// The tensors that it keeps for each parameter, by their names in a snapshot. They start as zero bytes.
  std::vector<std::string_view> state_names;
  /// The state of a vector is always floats.
  StateFormat matrix_format;
  /// Updates the weights and the state, and zeroes the gradients. The bits must not depend on where a shard is cut.
  void (*apply)(const Threads& threads, const OptimizerSettings& settings, const Update& update);

  Sharding sharding(const Parameter& parameter, size_t replicas) const {
    return {parameter, parameter.is_matrix() ? matrix_format : StateFormat(), replicas};
  }
  /// Over all replicas.
  size_t state_bytes(const Parameter& parameter) const {
    return parameter.trainable() ? float_bytes(state_names.size(), sharding(parameter, 1).words()) : 0;
  }
};

}  // namespace stagecoach
