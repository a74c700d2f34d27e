#include "comm/replica_group.h"

#include "comm/collectives.h"

namespace stagecoach {

ReplicaGroup::ReplicaGroup(World& world, size_t replicas)
    : world_(world), me_(world.rank() / (world.size() / replicas)) {
  const size_t pipeline_ranks = world.size() / replicas;
  for (size_t rank = world.rank() % pipeline_ranks; rank < world.size(); rank += pipeline_ranks) {
    members_.push_back(rank);
  }
  requests_.reserve(2 * replicas);
}

void ReplicaGroup::sum(const Workspace& workspace, std::span<float> values) {
  if (members_.size() == 1) return;
  const size_t piece = kScratchBytes / sizeof(float) / members_.size() * members_.size();
  for (size_t at = 0; at < values.size(); at += piece) {
    sum_piece(workspace, values.subspan(at, std::min(piece, values.size() - at)));
  }
}

void ReplicaGroup::sum_piece(const Workspace& workspace, std::span<float> values) {
  constexpr Purpose kPurpose{"a replica's gradients"};
  const auto share_of = [&](size_t member) {
    const Range range = share(values.size(), members_.size(), member);
    return values.subspan(range.begin, range.size());
  };
  const std::span<float> mine = share_of(me_);
  parts_ = workspace.floats(members_.size(), mine.size());
  const Matrix parts = parts_.matrix();
  for (size_t member = 0; member < members_.size(); ++member) {
    if (member == me_) continue;
    const std::span<float> theirs(parts.row(member), mine.size());
    requests_.push_back(world_.receive(std::as_writable_bytes(theirs), members_[member], kCollectiveTag, kPurpose));
    requests_.push_back(world_.send(std::as_bytes(share_of(member)), members_[member], kCollectiveTag, kPurpose));
  }
  wait_for_all();

  workspace.threads.for_ranges(mine.size(), 4096, [&](Range range) {
    for (size_t index = range.begin; index < range.end; ++index) {
      float sum = 0;
      for (size_t member = 0; member < parts.rows; ++member) {
        sum += member == me_ ? mine[index] : parts.row(member)[index];
      }
      mine[index] = sum;
    }
  });
  parts_ = {};

  for (size_t member = 0; member < members_.size(); ++member) {
    if (member == me_) continue;
    requests_.push_back(
        world_.receive(std::as_writable_bytes(share_of(member)), members_[member], kCollectiveTag, kPurpose));
    requests_.push_back(world_.send(std::as_bytes(mine), members_[member], kCollectiveTag, kPurpose));
  }
  wait_for_all();
}

void ReplicaGroup::wait_for_all() {
  for (Request& request : requests_) world_.wait(request);
  requests_.clear();
}

}  // namespace stagecoach
