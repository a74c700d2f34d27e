#include "runtime/decoding/generator.h"

#include <algorithm>

#include "base/error.h"
#include "kernels/rows.h"

namespace stagecoach {

Generator::Sequence Generator::open() {
  if (closed_.empty()) {
    sequences_.emplace_back();
    return sequences_.size() - 1;
  }
  const Sequence sequence = closed_.back();
  closed_.pop_back();
  return sequence;
}

Generator::Sequence Generator::fork(Sequence sequence) {
  const Sequence copy = open();
  sequences_[copy] = sequences_[sequence];
  copies_.push_back({copy, sequence});
  return copy;
}

void Generator::close(Sequence sequence) {
  sequences_[sequence] = {};
  copies_.push_back({sequence, Feed::kNoSlot});
  closed_.push_back(sequence);
}

void Generator::append(Sequence sequence, std::span<const Token> tokens, size_t wanted) {
  State& state = sequences_[sequence];
  const size_t length = state.tokens.size() + tokens.size();
  if (const size_t positions = stages_.model().options().positions; length > positions) {
    throw Error("cannot go from {} tokens to {} in {} positions", state.tokens.size(), length, positions);
  }
  if (tokens.empty()) return;
  if (state.fed == state.tokens.size()) {
    ready_.push_back(sequence);
    ++unfinished_;
  }
  state.tokens.insert(state.tokens.end(), tokens.begin(), tokens.end());
  state.first_wanted = length - wanted;

  // LongRoPE then turns every key otherwise.
  const size_t limit = stages_.model().spec().default_block.long_rope_after;
  if (state.fed > limit || length <= limit) return;
  state.fed = 0;
  copies_.push_back({sequence, Feed::kNoSlot});
}

void Generator::share_starts(std::vector<Sequence> sequences) {
  const size_t limit = stages_.model().spec().default_block.long_rope_after;
  std::erase_if(sequences, [&](Sequence one) { return length(one) > limit; });
  std::ranges::stable_sort(
      sequences, {}, [&](Sequence one) -> const auto& { return sequences_[one].tokens; });
  // The sequences that compute the previous one's tokens, each with the position where it starts to.
  std::vector<std::pair<State*, size_t>> path;
  for (const Sequence sequence : sequences) {
    State& state = sequences_[sequence];
    size_t shared = 0;
    if (!path.empty() && path.back().first->fed == state.fed) {
      const State& previous = *path.back().first;
      const auto same =
          static_cast<size_t>(std::ranges::mismatch(previous.tokens, state.tokens).in1 - previous.tokens.begin());
      const size_t most = std::min({same, previous.tokens.size() - 1, state.first_wanted});
      if (whole_pieces(most) > state.fed) shared = whole_pieces(most);
    }
    while (!path.empty() && path.back().second >= shared) path.pop_back();
    if (shared > 0) {
      path.back().first->followers.emplace_back(shared, sequence);
      std::erase(ready_, sequence);
    }
    path.emplace_back(&state, shared);
  }
}

Feed Generator::next_feed() {
  // This bounds the activations. A sequence's pieces are cut by its own length alone.
  constexpr size_t kEnoughTokens = 512;
  Feed feed{std::exchange(copies_, {}), {}, {}};
  for (size_t left = std::min(ready_.size(), ceil_div(unfinished_, stages_.count()));
       left > 0 && feed.tokens.size() < kEnoughTokens; --left) {
    const Sequence sequence = ready_.front();
    ready_.pop_front();
    State& state = sequences_[sequence];
    const Range piece = run_from(state.fed, piece_at(state.fed), state.tokens.size());
    std::ranges::copy(std::span(state.tokens).subspan(piece.begin, piece.size()), std::back_inserter(feed.tokens));
    feed.pieces.push_back({sequence, piece.size(), {piece.begin, state.tokens.size()}});
    state.fed = piece.end;
    if (state.fed < state.tokens.size()) ready_.push_back(sequence);

    // Feeds keep their order on every stage, so the next one finds this piece in the cache.
    std::erase_if(state.followers, [&](const std::pair<size_t, Sequence>& follower) {
      if (follower.first != state.fed) return false;
      copies_.push_back({follower.second, sequence});
      sequences_[follower.second].fed = state.fed;
      ready_.push_back(follower.second);
      return true;
    });
  }
  return feed;
}

void Generator::take(DecodingStages::Output output) {
  Rows rows;
  std::vector<Token> picked;
  Token row = 0;
  for (const auto& [sequence, tokens, part] : output.feed.pieces) {
    const size_t end = part.first_position + tokens;
    for (size_t position = part.first_position; position < end; ++position, ++row) {
      if (position < sequences_[sequence].first_wanted) continue;
      rows.places.push_back({sequence, position});
      picked.push_back(row);
    }
    if (end == part.whole_length) --unfinished_;
  }
  if (picked.empty()) return;
  rows.hidden = stages_.workspace().floats(picked.size(), output.hidden.cols());
  gather_rows(stages_.workspace().threads, output.hidden.matrix(), picked, rows.hidden.matrix());
  arrived_.push_back(std::move(rows));
}

Generator::Rows Generator::next_rows() {
  while (arrived_.empty()) {
    if (unfinished_ == 0) throw Error("no sequence has tokens to feed");
    if (auto output = stages_.exchange(next_feed())) take(std::move(*output));
  }
  Rows rows = std::move(arrived_.front());
  arrived_.pop_front();
  return rows;
}

void Generator::pause() {
  Feed last{std::exchange(copies_, {}), {}, {}, true};
  if (auto output = stages_.leads() ? stages_.exchange(std::move(last)) : std::nullopt) take(std::move(*output));
  for (DecodingStages::Output& output : stages_.drain()) take(std::move(output));
}

}  // namespace stagecoach
