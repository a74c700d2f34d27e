#pragma once

#include <deque>
#include <span>
#include <vector>

#include "runtime/decoding/stages.h"

namespace stagecoach {

/// Continues sequences, on the leader of some `DecodingStages`. It deals their tokens into feeds so that every stage
/// has work. A sequence may grow to the model options' positions, and its rows depend on no other sequence, in any bit.
class Generator {
 public:
  using Sequence = size_t;

  /// The hidden rows from which the head predicts the token after some positions.
  struct Rows {
    struct Place {
      Sequence sequence;
      size_t position;
    };
    std::vector<Place> places;
    Tensor hidden;
  };

  /// What is appended at once is fed `piece` tokens at a time. The first pieces are half as long, so that more of a
  /// short common start, such as a chat template's, is whole pieces. The cuts can change the rounding.
  Generator(DecodingStages& stages, size_t piece) : stages_(stages), piece_(piece) {}

  Sequence open();
  /// A copy that goes on by itself. The sequence's rows must all have come.
  Sequence fork(Sequence sequence);
  void close(Sequence sequence);
  /// Asks for the rows of the last `wanted` of these tokens, or of the sequence so far.
  void append(Sequence sequence, std::span<const Token> tokens, size_t wanted = 1);
  size_t length(Sequence sequence) const { return sequences_[sequence].tokens.size(); }

  /// How many of a sequence's first tokens are whole pieces.
  size_t whole_pieces(size_t tokens) const { return tokens - tokens % piece_at(tokens); }
  /// For sequences that have just been appended to, and whose earlier tokens were cut into pieces alike: the whole
  /// pieces that several of them start with will be computed only once.
  void share_starts(std::vector<Sequence> sequences);

  /// Works until some rows have come. Some must have been asked for.
  Rows next_rows();
  /// [rows, vocabulary]
  Tensor logits(ConstMatrix hidden) const { return stages_.model().head().logits(stages_.workspace(), hidden); }
  /// The other ranks call only this, and work until the leader has called it too. Rows that were on their way are kept
  /// for `next_rows`.
  void pause();

 private:
  struct State {
    std::vector<Token> tokens{};
    /// How many of them have been put into feeds, and the first whose row is still to come.
    size_t fed = 0;
    size_t first_wanted = 0;
    /// Those that take a copy of its cache once it has been fed so many tokens.
    std::vector<std::pair<size_t, Sequence>> followers{};
  };

  size_t piece_at(size_t position) const { return position < 4 * piece_ ? ceil_div(piece_, 2) : piece_; }
  Feed next_feed();
  void take(DecodingStages::Output output);

  DecodingStages& stages_;
  size_t piece_;
  std::vector<State> sequences_;
  std::vector<Sequence> closed_;
  /// Those with tokens to feed, in turn.
  std::deque<Sequence> ready_;
  /// Those whose last row has not come.
  size_t unfinished_ = 0;
  std::vector<Feed::Copy> copies_;
  std::deque<Rows> arrived_;
};

}  // namespace stagecoach
