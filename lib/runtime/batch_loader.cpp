#include "runtime/batch_loader.h"

#include <tuple>

#include "base/background.h"
#include "comm/collectives.h"

namespace stagecoach {
namespace {

constexpr Purpose kBatchPurpose{"the next batch"};

}  // namespace

BatchLoader::BatchLoader(World& world, const SharedData& data, SampleOrder order) : world_(world) {
  if (data.dataset) sampler_.emplace(*data.dataset, order.shuffle, order.seed);
}

void BatchLoader::read_ahead(size_t position, const StepSizes& sizes) {
  // A lone rank keeps nobody waiting, and has no core to spare.
  if (!sampler_ || reading_.valid() || world_.size() == 1) return;
  ahead_order_ = {position, sizes.batch_size, sizes.microbatch_size};
  reading_ = in_background([this, position, sizes] { read(position, sizes, ahead_); });
}

const Batch& BatchLoader::batch_at(size_t position, const StepSizes& sizes, const Worker& worker) {
  const bool ready = reading_.valid() && ahead_order_ == Order{position, sizes.batch_size, sizes.microbatch_size};
  if (reading_.valid()) reading_.get();
  if (ready) {
    std::swap(batch_, ahead_);
  } else {
    read(position, sizes, batch_);
  }
  share_sizes();
  sizes.has_trees() ? deal_trees(worker.mesh()) : deal(worker);
  return batch_;
}

void BatchLoader::read(size_t position, const StepSizes& sizes, Batch& batch) {
  if (!sampler_) return;
  sizes.sharing ? sampler_->fill(position, sizes.batch_size, sizes.microbatch_size, sizes.sharing->rules, batch)
                : sampler_->fill(position, sizes.batch_size, sizes.microbatch_size, batch);
  if (sizes.pieces.cuts()) cut_into_pieces(batch, sizes.pieces, sizes.replicas);
}

void BatchLoader::share_sizes() {
  if (world_.size() == 1) return;
  if (world_.is_root()) {
    outline_ = {batch_.targets(), batch_.offsets.size(), batch_.sequences_per_sample};
    for (const auto* list : {&batch_.offsets, &batch_.microbatch_starts}) {
      outline_.insert(outline_.end(), list->begin(), list->end());
    }
  }
  broadcast_list(world_, outline_, kBatchPurpose);
  if (world_.is_root()) return;
  const auto starts = outline_.begin() + 3 + static_cast<std::ptrdiff_t>(outline_[1]);
  batch_.all_targets = outline_[0];
  batch_.sequences_per_sample = outline_[2];
  batch_.offsets.assign(outline_.begin() + 3, starts);
  batch_.microbatch_starts.assign(starts, outline_.end());
}

void BatchLoader::deal(const Worker& worker) {
  const Mesh& mesh = worker.mesh();
  const std::vector<size_t>& placement = worker.layout().placement;
  std::vector<Request> requests;
  for (size_t rank = 1; rank < world_.size(); ++rank) {
    if (!world_.is_root() && rank != world_.rank()) continue;
    const Range microbatches = share(batch_.microbatches(), mesh.replicas(), mesh.replica_of(rank));
    const Range part{batch_.offsets[batch_.microbatch_starts[microbatches.begin]],
                     batch_.offsets[batch_.microbatch_starts[microbatches.end]]};
    const auto pass = [&](std::vector<Token>& list) {
      if (world_.is_root()) {
        return world_.send(std::as_bytes(std::span(list).subspan(part.begin, part.size())), rank, kCollectiveTag,
                           kBatchPurpose);
      }
      batch_.first_held = part.begin;
      list.resize(part.size());
      return world_.receive(std::as_writable_bytes(std::span(list)), 0, kCollectiveTag, kBatchPurpose);
    };
    const bool has_head = worker.layout().has_head_on(mesh.position_of(rank));
    // A tied head lends the embedding its tokens' rows.
    if (mesh.position_of(rank) == placement.front() || (has_head && worker.model().spec().tied)) {
      requests.push_back(pass(batch_.tokens));
    }
    if (has_head) requests.push_back(pass(batch_.labels));
  }
  for (Request& request : requests) world_.wait(request);
}

void BatchLoader::deal_trees(const Mesh& mesh) {
  const auto for_each_list = [](SpanTree& tree, const auto& visit) {
    std::apply(
        [&](auto&... lists) { (visit(lists), ...); },
        std::tie(tree.tokens, tree.offsets, tree.parts, tree.parents, tree.targets, tree.last_spans, tree.starts));
  };
  batch_.trees.resize(mesh.replicas());
  std::vector<size_t> sizes;
  for (SpanTree& tree : batch_.trees) {
    sizes.push_back(tree.prefixes);
    for_each_list(tree, [&](const auto& list) { sizes.push_back(list.size()); });
  }
  broadcast_bytes(world_, std::as_writable_bytes(std::span(sizes)), kBatchPurpose);

  std::vector<Request> requests;
  for (size_t rank = 1; rank < world_.size(); ++rank) {
    if (!world_.is_root() && rank != world_.rank()) continue;
    SpanTree& tree = batch_.trees[mesh.replica_of(rank)];
    const size_t* size = &sizes[share(sizes.size(), mesh.replicas(), mesh.replica_of(rank)).begin];
    tree.prefixes = *size++;
    for_each_list(tree, [&](auto& list) {
      list.resize(*size++);
      const std::span<std::byte> bytes = std::as_writable_bytes(std::span(list));
      requests.push_back(world_.is_root() ? world_.send(bytes, rank, kCollectiveTag, kBatchPurpose)
                                          : world_.receive(bytes, 0, kCollectiveTag, kBatchPurpose));
    });
  }
  for (Request& request : requests) world_.wait(request);
}

}  // namespace stagecoach
