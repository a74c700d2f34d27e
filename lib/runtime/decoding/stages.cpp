#include "runtime/decoding/stages.h"

#include <algorithm>

#include "base/error.h"
#include "comm/collectives.h"

namespace stagecoach {
namespace {

constexpr Purpose kFeedPurpose{"the next tokens to decode"};

/// No pass of training is under way, so its tags are free.
size_t feed_tag(size_t stage) { return kCollectiveTag + 1 + stage; }

std::array<std::span<std::byte>, 4> parts_of(Feed& feed, Tensor& tensor) {
  return {std::as_writable_bytes(std::span(feed.copies)), std::as_writable_bytes(std::span(feed.pieces)),
          std::as_writable_bytes(std::span(feed.tokens)), tensor.bytes()};
}

}  // namespace

DecodingStages::DecodingStages(const Model& model, Workspace workspace)
    : model_(model),
      stages_{{{0, model.layers().size()}, 0}},
      step_{.workspace = workspace, .training = false, .token_rows = &token_rows_} {
  if (model.head_layers().size() > 1) throw Error("decoding needs the head in one slice");
}

DecodingStages::DecodingStages(World& world, const Model& model, const Layout& layout, size_t first_rank,
                               Workspace workspace)
    : DecodingStages(model, workspace) {
  world_ = &world;
  rank_ = world.rank();
  stages_.clear();
  for (size_t index = 0; index < layout.stages.size(); ++index) {
    const size_t rank = first_rank + layout.placement[index];
    if (stages_.empty() || stages_.back().rank != rank) stages_.push_back({layout.stages[index], rank});
    stages_.back().layers.end = layout.stages[index].end;
  }
}

bool DecodingStages::holds(size_t layer) const {
  return std::ranges::any_of(stages_,
                             [&](const Stage& one) { return one.rank == rank_ && one.layers.contains(layer); });
}

std::optional<DecodingStages::Output> DecodingStages::exchange(Feed feed) {
  // The first stage's input is the rows of a tied table, which is with the head.
  Tensor rows;
  if (model_.spec().tied && !feed.tokens.empty()) {
    token_rows_.select(feed.tokens, model_.spec().vocab_size);
    rows = workspace().floats(token_rows_.ids().size(), model_.spec().width);
    model_.head().look_up(workspace(), token_rows_.ids(), rows.matrix());
  }
  send(0, {std::move(feed), std::move(rows)});
  return tick();
}

std::vector<DecodingStages::Output> DecodingStages::drain() {
  std::vector<Output> outputs;
  while (std::ranges::any_of(stages_, [&](const Stage& stage) { return stage.rank == rank_ && !stage.paused; })) {
    if (std::optional<Output> output = tick()) outputs.push_back(std::move(*output));
  }
  for (Parcel& parcel : outgoing_) {
    for (Request& request : parcel.requests) world_->wait(request);
  }
  outgoing_.clear();
  for (Stage& stage : stages_) stage.paused = false;
  ticks_ = 0;
  return outputs;
}

std::optional<DecodingStages::Output> DecodingStages::tick() {
  std::optional<Output> finished;
  ++ticks_;
  for (size_t index = 0; index < std::min(ticks_, count()); ++index) {
    Stage& stage = stages_[index];
    if (stage.rank != rank_ || stage.paused) continue;
    Output passing = receive(index);
    passing.hidden = forward(stage, passing.feed, std::move(passing.hidden));
    stage.paused = passing.feed.last;
    if (index + 1 < count()) {
      send(index + 1, std::move(passing));
    } else {
      finished = std::move(passing);
    }
  }
  return finished;
}

Tensor DecodingStages::forward(const Stage& stage, const Feed& feed, Tensor input) {
  // Each stage has its own caches, since a rank's stages see a feed at different times.
  const auto cache_of = [&](size_t slot) -> LayerState& {
    const size_t place = slot * count() + static_cast<size_t>(&stage - stages_.data());
    if (place >= caches_.size()) caches_.resize(place + 1);
    return caches_[place];
  };
  for (const auto& [to, from] : feed.copies) cache_of(to) = from == Feed::kNoSlot ? LayerState() : cache_of(from);
  if (feed.tokens.empty()) return {};

  std::vector<size_t> offsets{0};
  std::vector<Sequences::Part> parts;
  std::vector<LayerState*> caches;
  for (const Feed::Piece& piece : feed.pieces) {
    offsets.push_back(offsets.back() + piece.tokens);
    parts.push_back(piece.part);
    caches.push_back(&cache_of(piece.slot));
  }
  const ModelSpec& spec = model_.spec();
  if (stage.layers.begin == 0) {
    if (spec.tied) token_rows_.select(feed.tokens, spec.vocab_size);
    token_rows_.values = std::exchange(input, token_tensor(feed.tokens, workspace().pool));
  }

  constexpr auto kValues = CarriedTensors::Part::kValues;
  CarriedTensors carried;
  const LayerContext context{&step_, {.offsets = offsets, .parts = parts}, {}, caches, &carried};
  Tensor hidden = carried.split(workspace(), spec, stage.layers.begin, kValues, std::move(input));
  for (const auto& layer : model_.layers(stage.layers)) {
    Tape tape;
    if (!layer->is_head()) hidden = layer->forward(std::move(hidden), tape, context);
  }
  token_rows_.values = {};
  return carried.joined(workspace(), spec, stage.layers.end, kValues, std::move(hidden));
}

void DecodingStages::send(size_t stage, Output content) {
  const size_t to = stages_[stage].rank;
  if (to == rank_) return stages_[stage].inbox.push_back(std::move(content));

  outgoing_.remove_if([&](Parcel& parcel) {
    return std::ranges::all_of(parcel.requests, [&](Request& request) { return world_->finished(request); });
  });
  Parcel& parcel = outgoing_.emplace_back(Parcel{std::move(content)});
  auto& [feed, tensor] = parcel.content;
  parcel.counts = {feed.copies.size(), feed.pieces.size(), feed.tokens.size(),
                   tensor.rows(),      tensor.cols(),      feed.last ? 1U : 0U};
  parcel.requests.push_back(world_->send(std::as_bytes(std::span(parcel.counts)), to, feed_tag(stage), kFeedPurpose));
  for (const std::span<std::byte> part : parts_of(feed, tensor)) {
    if (!part.empty()) parcel.requests.push_back(world_->send(part, to, feed_tag(stage), kFeedPurpose));
  }
}

DecodingStages::Output DecodingStages::receive(size_t stage) {
  const size_t from = stages_[(stage + count() - 1) % count()].rank;
  if (from == rank_) {
    Output content = std::move(stages_[stage].inbox.front());
    stages_[stage].inbox.pop_front();
    return content;
  }

  const auto take = [&](std::span<std::byte> bytes) {
    if (!bytes.empty()) world_->wait(world_->receive(bytes, from, feed_tag(stage), kFeedPurpose));
  };
  decltype(Parcel::counts) counts{};
  take(std::as_writable_bytes(std::span(counts)));
  const auto [copies, pieces, tokens, rows, cols, last] = counts;
  Output content{
      {std::vector<Feed::Copy>(copies), std::vector<Feed::Piece>(pieces), std::vector<Token>(tokens), last > 0},
      rows > 0 ? workspace().floats(rows, cols) : Tensor()};
  std::ranges::for_each(parts_of(content.feed, content.hidden), take);
  return content;
}

size_t DecodingStages::cache_bytes() const {
  size_t bytes = 0;
  for (const LayerState& cache : caches_) bytes += cache.memory_bytes();
  return bytes;
}

}  // namespace stagecoach
