#pragma once

#include <map>
#include <span>
#include <vector>

#include "model/layers/layer.h"
#include "optim/update_rule.h"

namespace stagecoach {

/// What an optimizer keeps for one trained parameter.
struct ParameterState {
  Parameter* parameter;
  Sharding sharding;
  /// This replica updates these elements, and holds the state of no others.
  Sharding::Shard own;
  /// One for each of the rule's `state_names`: [1, own words].
  std::vector<Tensor> tensors;
};

/// Applies an `UpdateRule`, after one global gradient clip, to the layers that were added to it.
class Optimizer {
 public:
  explicit Optimizer(OptimizerSettings settings = {}, size_t replicas = 1, size_t replica = 0)
      : settings_(settings), replicas_(replicas), replica_(replica) {}

  /// Takes zeroed state for the layer's trained parameters from the workspace's pool, which must outlive it.
  void add(Layer& layer, const Workspace& workspace);
  /// Forgets every layer, and frees its state.
  void clear() { states_.clear(); }

  /// The layer's share of the squared gradient norm.
  double gradient_squares(const Threads& threads, const Layer& layer) const;
  /// Updates the layer's trained parameters and zeroes their gradients. `norm` is the whole model's. With several
  /// replicas, the other shards' weights must then be fetched, and the parameters repacked.
  void update(const Threads& threads, const Layer& layer, size_t step, double learning_rate, double norm);

  const UpdateRule& rule() const { return *settings_.rule; }
  /// Both throw an `Error` for a layer that was not added.
  std::span<ParameterState> states(const Layer& layer) { return states_.at(added(layer)); }
  std::span<const ParameterState> states(const Layer& layer) const { return states_.at(added(layer)); }

 private:
  const Layer* added(const Layer& layer) const;

  OptimizerSettings settings_;
  size_t replicas_;
  size_t replica_;
  std::map<const Layer*, std::vector<ParameterState>> states_;
};

}  // namespace stagecoach
