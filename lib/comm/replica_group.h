#pragma once

#include <deque>
#include <utility>
#include <vector>

#include "comm/world.h"
#include "tensor/workspace.h"

namespace stagecoach {

/// How so many floats are cut into buckets, for so many replicas.
struct Buckets {
  Buckets(size_t floats, size_t replicas);

  size_t count;
  /// How many are received at once.
  size_t window;
  /// What a member sends in a step, at most.
  size_t messages;
  /// About what it takes from the pool.
  size_t scratch_bytes;
};

/// The ranks that hold the same slice of the model, one in each replica. Each member owns a share of every array. In a
/// step it gets that share's sum over the replicas, added in replica order, updates its weights, and gives those to the
/// others.
///
/// The arrays, end to end, are cut into buckets. A bucket is one message to each member, so all links work at once.
class ReplicaGroup {
 public:
  struct Array {
    std::span<float> gradients;
    std::span<float> weights;
    /// Member m owns [cuts[m], cuts[m + 1]).
    std::vector<size_t> cuts;
  };

  /// `members` are in replica order, and this rank is one. `arrays` are in the order in which their gradients will be
  /// done.
  ReplicaGroup(World& world, std::vector<size_t> members, std::vector<Array> arrays, Workspace workspace);

  /// The gradients of the first `count` arrays are done. Starts and advances what that allows, and never blocks.
  void offer(size_t count);
  /// Offers all, and returns when this member's shares hold their sums.
  void finish_sum();
  /// Takes the gradients and weights that have arrived, and asks for more. It never blocks.
  void keep_moving();

  /// Starts the exchange of the weights, the last array first. Members must not change their own until it is finished.
  void start_gather();
  /// Returns when the arrays from `first` on have all their weights.
  void await_weights(size_t first);
  void finish_gather();

  /// Since the last call.
  size_t take_messages_sent() { return std::exchange(messages_sent_, 0); }

 private:
  using Pieces = std::vector<std::span<std::byte>>;
  struct Arriving {
    /// A row for each other member.
    Tensor parts;
    std::vector<Request> requests;
  };

  Range floats_of(size_t bucket) const { return share(starts_.back(), buckets_.count, bucket); }
  /// A member's share of a bucket.
  Pieces pieces_of(size_t bucket, size_t member, std::span<float> Array::*values) const;
  void send(size_t bucket, size_t owner, size_t to, std::span<float> Array::*values);
  void expect(size_t bucket);
  void add_up(size_t bucket, ConstMatrix parts);
  void advance(bool block);
  /// Blocks only for the buckets from `needed_from` on.
  void gather(size_t needed_from);
  void wait_for_all(std::vector<Request>& requests);

  World& world_;
  std::vector<size_t> members_;
  size_t me_;
  std::vector<Array> arrays_;
  /// Where each array starts, and where the last ends.
  std::vector<size_t> starts_;
  Buckets buckets_;
  Workspace workspace_;

  // The buckets that have been sent and summed in this step, and those between.
  size_t offered_ = 0;
  size_t summed_ = 0;
  std::deque<Arriving> arriving_;
  /// So many of the first buckets lack their weights. Those of the last few are arriving.
  size_t ungathered_ = 0;
  std::deque<std::vector<Request>> gathering_;
  std::vector<Request> gradients_sent_;
  std::vector<Request> weights_sent_;
  size_t messages_sent_ = 0;
};

}  // namespace stagecoach
