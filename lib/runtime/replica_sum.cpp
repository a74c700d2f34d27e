#include "runtime/replica_sum.h"

namespace stagecoach {
namespace {

/// The embedding's rows are added to its gradient after the last action.
bool is_tied_head(const Layer& layer) { return layer.spec().tied && layer.is_head(); }

}  // namespace

ReplicaSum::ReplicaSum(World& world, const Mesh& mesh, std::span<Layer* const> layers, const Optimizer& optimizer,
                       const Workspace& workspace)
    : threads_(workspace.threads),
      group_(world, mesh.peers_of(world.rank()), list_arrays(layers, optimizer, mesh.replicas()), workspace) {}

std::vector<ReplicaGroup::Array> ReplicaSum::list_arrays(std::span<Layer* const> layers, const Optimizer& optimizer,
                                                         size_t replicas) {
  for (size_t index = layers.size(); index-- > 0;) order_.push_back({layers[index]});
  std::stable_partition(order_.begin(), order_.end(), [](const Entry& entry) { return !is_tied_head(*entry.layer); });
  std::vector<ReplicaGroup::Array> arrays;
  for (Entry& entry : order_) {
    for (const ParameterState& state : optimizer.states(*entry.layer)) {
      arrays.push_back({state.parameter->gradient.floats(), state.parameter->value.floats(), {0}});
      for (size_t replica = 0; replica < replicas; ++replica) {
        arrays.back().cuts.push_back(state.sharding.shard_of(replica).elements.end);
      }
    }
    entry.arrays = arrays.size();
  }
  return arrays;
}

size_t ReplicaSum::place_of(size_t layer) const {
  const auto entry = std::ranges::find(order_, layer, [](const Entry& one) { return one.layer->index(); });
  return static_cast<size_t>(entry - order_.begin());
}

void ReplicaSum::layer_done(size_t index) {
  Entry& entry = order_[place_of(index)];
  entry.done = !is_tied_head(*entry.layer);
  while (offered_ < order_.size() && order_[offered_].done) ++offered_;
  if (offered_ > 0) group_.offer(order_[offered_ - 1].arrays);
}

void ReplicaSum::finish() {
  group_.finish_sum();
  offered_ = 0;
  for (Entry& entry : order_) entry.done = false;
}

void ReplicaSum::start_gather() {
  if (unfetched_ > 0) group_.start_gather();
}

void ReplicaSum::fetch_from(size_t place) {
  for (; unfetched_ > place; --unfetched_) {
    group_.await_weights(unfetched_ > 1 ? order_[unfetched_ - 2].arrays : 0);
    for (Parameter& parameter : order_[unfetched_ - 1].layer->parameters()) {
      if (parameter.trainable()) parameter.repack(threads_);
    }
  }
}

void ReplicaSum::before_layer(size_t index) {
  if (unfetched_ > 0) fetch_from(place_of(index));
  group_.keep_moving();
}

void ReplicaSum::finish_gather() {
  fetch_from(0);
  group_.finish_gather();
}

}  // namespace stagecoach
