#pragma once

#include <array>
#include <deque>
#include <list>
#include <optional>
#include <vector>

#include "comm/world.h"
#include "model/model.h"
#include "pipeline/layout.h"

namespace stagecoach {

/// Some tokens of some sequences, on their way through the stages. A sequence is known by its slot among the caches.
struct Feed {
  static constexpr size_t kNoSlot = SIZE_MAX;

  /// From `kNoSlot`, it empties the cache.
  struct Copy {
    size_t to;
    size_t from;
  };
  struct Piece {
    size_t slot;
    size_t tokens;
    Sequences::Part part;
  };

  /// Each stage does these first, in order.
  std::vector<Copy> copies;
  std::vector<Piece> pieces;
  std::vector<Token> tokens;
  /// The stages pause after it.
  bool last = false;
};

/// One rank's stages of a pipeline that decodes, with the KV caches of their layers. The rank with the head *leads*: it
/// makes the feeds, and gets their last hidden rows. All ranks work in ticks, so none has to choose what to wait for:
///
///   tick       0  1  2  3  4
///   stage 0    a  b  c  d  e
///   stage 1    .  a  b  c  d
///   stage 2    .  .  a  b  c       d is the first feed that can hold a token which was drawn from a
class DecodingStages {
 public:
  struct Output {
    Feed feed;
    /// [the feed's tokens, width], before the final norm.
    Tensor hidden;
  };

  /// The pipeline's ranks are consecutive, from `first_rank`. The head must be one slice.
  DecodingStages(World& world, const Model& model, const Layout& layout, size_t first_rank, Workspace workspace);
  /// All the layers are in this process.
  DecodingStages(const Model& model, Workspace workspace);

  const Model& model() const { return model_; }
  const Workspace& workspace() const { return step_.workspace; }
  /// Neighbours on one rank count as one.
  size_t count() const { return stages_.size(); }
  bool leads() const { return stages_.back().rank == rank_; }
  bool holds(size_t layer) const;
  /// What this rank's layers remember of all sequences.
  size_t cache_bytes() const;

  /// On the leader: starts a feed, and works for a tick. That finishes an earlier feed, once the pipeline is full.
  std::optional<Output> exchange(Feed feed);
  /// Works until the `last` feed has passed. The other ranks call only this. The leader gets all that was under way.
  std::vector<Output> drain();

 private:
  struct Stage {
    Range layers;
    size_t rank;
    /// What this rank has handed to itself.
    std::deque<Output> inbox{};
    bool paused = false;
  };
  struct Parcel {
    Output content;
    std::array<size_t, 6> counts{};
    std::vector<Request> requests{};
  };

  std::optional<Output> tick();
  Tensor forward(const Stage& stage, const Feed& feed, Tensor input);
  void send(size_t stage, Output content);
  Output receive(size_t stage);

  World* world_ = nullptr;
  size_t rank_ = 0;
  const Model& model_;
  std::vector<Stage> stages_;
  TokenRows token_rows_;
  StepContext step_;
  /// For each slot, one for each stage. They never move.
  std::deque<LayerState> caches_;
  std::list<Parcel> outgoing_;
  /// Since the last pause.
  size_t ticks_ = 0;
};

}  // namespace stagecoach
