#pragma once

#include "cluster/mesh.h"
#include "comm/replica_group.h"
#include "model/layers/layer.h"
#include "optim/optimizer.h"

namespace stagecoach {

/// Gives a `ReplicaGroup` one rank's layers, last first, as a backward finishes them. Their weights come back in the
/// opposite order, as the next forward needs them.
class ReplicaSum {
 public:
  /// The layers are in the model's order. Their trained parameters must stay where they are.
  ReplicaSum(World& world, const Mesh& mesh, std::span<Layer* const> layers, const Optimizer& optimizer,
             const Workspace& workspace);

  void layer_done(size_t index);
  /// Each parameter's own share of its gradient is then the sum over the replicas.
  void finish();

  /// After the optimizer. Nothing is sent yet, or the ranks' small messages between two steps would queue behind it.
  void weights_changed() { unfetched_ = order_.size(); }
  /// These do nothing unless the weights have changed. The first must come before the others.
  void start_gather();
  /// Waits for the layer's weights. It also moves the rest of the exchange along.
  void before_layer(size_t index);
  void finish_gather();

  size_t take_messages_sent() { return group_.take_messages_sent(); }

 private:
  struct Entry {
    Layer* layer;
    /// The group's arrays up to the end of this layer's.
    size_t arrays = 0;
    bool done = false;
  };

  std::vector<ReplicaGroup::Array> list_arrays(std::span<Layer* const> layers, const Optimizer& optimizer,
                                               size_t replicas);

  size_t place_of(size_t layer) const;
  void fetch_from(size_t place);

  std::vector<Entry> order_;
  size_t offered_ = 0;
  /// So many of the first entries lack the other replicas' new weights.
  size_t unfetched_ = 0;
  Threads threads_;
  ReplicaGroup group_;
};

}  // namespace stagecoach
