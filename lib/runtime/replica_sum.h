#pragma once

#include "cluster/mesh.h"
#include "comm/replica_group.h"
#include "model/layers/layer.h"
#include "optim/optimizer.h"

namespace stagecoach {

/// Gives a `ReplicaGroup` one rank's layers, last first, as a backward finishes them.
class ReplicaSum {
 public:
  /// The layers are in the model's order. Their trained parameters must stay where they are.
  ReplicaSum(World& world, const Mesh& mesh, std::span<Layer* const> layers, const Optimizer& optimizer,
             const Workspace& workspace);

  void layer_done(size_t index);
  /// Each parameter's own share of its gradient is then the sum over the replicas.
  void finish();
  /// After the optimizer.
  void gather_weights();

  size_t messages_sent() const { return group_.messages_sent(); }

 private:
  struct Entry {
    Layer* layer;
    /// The group's arrays up to the end of this layer's.
    size_t arrays = 0;
    bool done = false;
  };

  std::vector<ReplicaGroup::Array> list_arrays(std::span<Layer* const> layers, const Optimizer& optimizer,
                                               size_t replicas);

  std::vector<Entry> order_;
  size_t offered_ = 0;
  Threads threads_;
  ReplicaGroup group_;
};

}  // namespace stagecoach
