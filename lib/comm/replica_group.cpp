#include "comm/replica_group.h"

#include <algorithm>
#include <array>

#include "comm/collectives.h"

namespace stagecoach {
namespace {

/// Members share no pipeline, so no mailbox uses these between them.
constexpr size_t kSumTag = kCollectiveTag + 1;
constexpr size_t kWeightsTag = kCollectiveTag + 2;
constexpr Purpose kGradientsPurpose{"a replica's gradients"};
constexpr Purpose kWeightsPurpose{"a replica's weights"};

std::vector<size_t> array_starts(const std::vector<ReplicaGroup::Array>& arrays) {
  std::vector<size_t> starts{0};
  for (const ReplicaGroup::Array& array : arrays) starts.push_back(starts.back() + array.gradients.size());
  return starts;
}

size_t bucket_count(size_t floats, size_t replicas) {
  // More buckets start sooner and need less scratch, but each is two messages to each member.
  constexpr size_t kMostMessages = 960;
  constexpr size_t kMostBuckets = 128;
  constexpr size_t kLeastBuckets = 4;
  if (replicas == 1 || floats == 0) return 0;
  const size_t allowed = std::clamp(kMostMessages / 2 / (replicas - 1), kLeastBuckets, kMostBuckets);
  return std::min(allowed, ceil_div(float_bytes(1, floats), kMiB));
}

/// New receives start only between layers, so those in flight must last through a layer's backward, or the link idles.
/// That least size falls with more replicas, or a small model's scratch would take back what sharding saves.
size_t window_of(size_t buckets, size_t floats, size_t replicas) {
  if (buckets == 0) return 0;
  const size_t least_bytes = 16 * kMiB / (replicas - 1);
  return std::min(buckets, std::max({size_t{2}, buckets / 12, buckets * least_bytes / float_bytes(1, floats)}));
}

}  // namespace

Buckets::Buckets(size_t floats, size_t replicas)
    : count(bucket_count(floats, replicas)),
      window(window_of(count, floats, replicas)),
      messages(2 * count * (replicas - 1)),
      scratch_bytes(count == 0 ? 0 : window * float_bytes(replicas - 1, ceil_div(floats, count * replicas)) + kMiB) {}

ReplicaGroup::ReplicaGroup(World& world, std::vector<size_t> members, std::vector<Array> arrays, Workspace workspace)
    : world_(world),
      members_(std::move(members)),
      me_(static_cast<size_t>(std::ranges::find(members_, world.rank()) - members_.begin())),
      arrays_(std::move(arrays)),
      starts_(array_starts(arrays_)),
      buckets_(starts_.back(), members_.size()),
      workspace_(workspace) {}

ReplicaGroup::Pieces ReplicaGroup::pieces_of(size_t bucket, size_t member, std::span<float> Array::*values) const {
  const Range floats = floats_of(bucket);
  Pieces pieces;
  const auto first = static_cast<size_t>(std::ranges::upper_bound(starts_, floats.begin) - starts_.begin()) - 1;
  for (size_t index = first; starts_[index] < floats.end; ++index) {
    // A bucket that holds a part of an array holds that part of each member's share.
    const Array& array = arrays_[index];
    const Range part = common_part(floats, {starts_[index], starts_[index + 1]});
    if (part.size() == 0) continue;
    const size_t owned = array.cuts[member + 1] - array.cuts[member];
    const auto scaled = [&](size_t at) {
      return array.cuts[member] + owned * (at - starts_[index]) / array.gradients.size();
    };
    const Range mine{scaled(part.begin), scaled(part.end)};
    if (mine.size() > 0) pieces.push_back(std::as_writable_bytes((array.*values).subspan(mine.begin, mine.size())));
  }
  return pieces;
}

void ReplicaGroup::send(size_t bucket, size_t owner, size_t to, std::span<float> Array::*values) {
  const Pieces pieces = pieces_of(bucket, owner, values);
  if (pieces.empty()) return;
  const bool weights = values == &Array::weights;
  (weights ? weights_sent_ : gradients_sent_)
      .push_back(world_.send_pieces(pieces, members_[to], weights ? kWeightsTag : kSumTag,
                                    weights ? kWeightsPurpose : kGradientsPurpose));
  ++messages_sent_;
}

void ReplicaGroup::expect(size_t bucket) {
  size_t floats = 0;
  for (const std::span<std::byte> piece : pieces_of(bucket, me_, &Array::gradients)) {
    floats += piece.size() / sizeof(float);
  }
  Arriving& arriving = arriving_.emplace_back();
  if (floats == 0) return;
  arriving.parts = workspace_.floats(members_.size() - 1, floats);
  for (size_t row = 0; row + 1 < members_.size(); ++row) {
    const std::span<float> theirs(arriving.parts.matrix().row(row), floats);
    arriving.requests.push_back(world_.receive(std::as_writable_bytes(theirs), members_[row < me_ ? row : row + 1],
                                               kSumTag, kGradientsPurpose));
  }
}

void ReplicaGroup::add_up(size_t bucket, ConstMatrix parts) {
  static constexpr size_t kRun = 2048;
  size_t start = 0;
  for (const std::span<std::byte> piece : pieces_of(bucket, me_, &Array::gradients)) {
    const std::span mine(reinterpret_cast<float*>(piece.data()), piece.size() / sizeof(float));
    workspace_.threads.for_ranges(mine.size(), 8 * kRun, [&](Range range) {
      for (size_t at = range.begin; at < range.end; at += kRun) {
        const size_t count = run_from(at, kRun, range.end).size();
        std::array<float, kRun> sums{};
        for (size_t member = 0; member < members_.size(); ++member) {
          const float* values = member == me_ ? &mine[at] : parts.row(member < me_ ? member : member - 1) + start + at;
          // A count that the compiler knows lets it use vectors.
          if (count == kRun) {
            for (size_t index = 0; index < kRun; ++index) sums[index] += values[index];
          } else {
            for (size_t index = 0; index < count; ++index) sums[index] += values[index];
          }
        }
        std::copy_n(sums.begin(), count, &mine[at]);
      }
    });
    start += mine.size();
  }
}

void ReplicaGroup::advance(bool block) {
  while (summed_ < offered_) {
    while (arriving_.size() < buckets_.window && summed_ + arriving_.size() < offered_) {
      expect(summed_ + arriving_.size());
    }
    Arriving& first = arriving_.front();
    for (Request& request : first.requests) {
      if (!block && !world_.finished(request)) return;
      world_.wait(request);
    }
    if (!first.parts.empty()) add_up(summed_, first.parts.matrix());
    arriving_.pop_front();
    ++summed_;
  }
}

void ReplicaGroup::offer(size_t count) {
  for (; offered_ < buckets_.count && floats_of(offered_).end <= starts_[count]; ++offered_) {
    // Each starts with another member, so that they do not all send to one.
    for (size_t step = 1; step < members_.size(); ++step) {
      const size_t member = (me_ + step) % members_.size();
      send(offered_, member, member, &Array::gradients);
    }
  }
  advance(false);
}

void ReplicaGroup::finish_sum() {
  offer(arrays_.size());
  advance(true);
  wait_for_all(gradients_sent_);
  offered_ = summed_ = 0;
}

void ReplicaGroup::start_gather() {
  ungathered_ = buckets_.count;
  for (size_t bucket = buckets_.count; bucket-- > 0;) {
    for (size_t step = 1; step < members_.size(); ++step) {
      send(bucket, me_, (me_ + step) % members_.size(), &Array::weights);
    }
  }
  gather(ungathered_);
}

void ReplicaGroup::gather(size_t needed_from) {
  // MPI shares the link among all messages that have been asked for, so the first would come no sooner than the last.
  const size_t window = 2 + buckets_.count / 16;
  while (ungathered_ > 0) {
    while (gathering_.size() < std::min(window, ungathered_)) {
      const size_t bucket = ungathered_ - 1 - gathering_.size();
      std::vector<Request>& requests = gathering_.emplace_back();
      for (size_t member = 0; member < members_.size(); ++member) {
        const Pieces theirs = member == me_ ? Pieces() : pieces_of(bucket, member, &Array::weights);
        if (!theirs.empty()) {
          requests.push_back(world_.receive_pieces(theirs, members_[member], kWeightsTag, kWeightsPurpose));
        }
      }
    }
    const auto has_arrived = [&](Request& request) { return world_.finished(request); };
    if (ungathered_ <= needed_from && !std::ranges::all_of(gathering_.front(), has_arrived)) return;
    wait_for_all(gathering_.front());
    gathering_.pop_front();
    --ungathered_;
  }
}

void ReplicaGroup::await_weights(size_t first) {
  size_t bucket = ungathered_;
  while (bucket > 0 && floats_of(bucket - 1).end > starts_[first]) --bucket;
  gather(bucket);
}

void ReplicaGroup::keep_moving() {
  gather(ungathered_);
  advance(false);
}

void ReplicaGroup::finish_gather() {
  await_weights(0);
  wait_for_all(weights_sent_);
}

void ReplicaGroup::wait_for_all(std::vector<Request>& requests) {
  for (Request& request : requests) world_.wait(request);
  requests.clear();
}

}  // namespace stagecoach
