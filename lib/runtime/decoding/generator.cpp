#include "runtime/decoding/generator.h"

#include <array>

#include "base/error.h"

namespace stagecoach {

Generator::Generator(const Model& model, Workspace workspace, size_t piece)
    : model_(model), piece_(piece), step_{.workspace = workspace, .training = false, .token_rows = &token_rows_} {}

void Generator::prepare(Continuation& sequence) const {
  const size_t positions = model_.options().positions;
  if (sequence.fed_ == sequence.length() || sequence.length() > positions) {
    throw Error("cannot go from {} tokens to {} in {} positions", sequence.fed_, sequence.length(), positions);
  }
  // LongRoPE then turns every key otherwise.
  const size_t limit = model_.spec().default_block.long_rope_after;
  if (sequence.fed_ > limit || sequence.length() <= limit) return;
  sequence.fed_ = 0;
  sequence.cache_.clear();
}

std::vector<Generator::Follower> Generator::find_followers(std::vector<Continuation*> sequences) const {
  std::ranges::stable_sort(sequences, {}, &Continuation::tokens_);
  std::vector<Follower> followers;
  // The sequences that compute the previous one's tokens, each with the position where it starts to.
  std::vector<std::pair<const Continuation*, size_t>> path;
  for (Continuation* sequence : sequences) {
    size_t length = 0;
    if (!path.empty() && path.back().first->fed_ == sequence->fed_) {
      const std::vector<Token>& previous = path.back().first->tokens_;
      const auto same = static_cast<size_t>(std::ranges::mismatch(previous, sequence->tokens_).in1 - previous.begin());
      // Each keeps a last token of its own, for its logits.
      const size_t most = std::min({same, previous.size() - 1, sequence->length() - 1});
      if (most >= sequence->fed_ + piece_) length = most - (most - sequence->fed_) % piece_;
    }
    while (!path.empty() && path.back().second >= length) path.pop_back();
    if (length > 0) followers.push_back({sequence, path.back().first, length});
    path.emplace_back(sequence, length);
  }
  return followers;
}

void Generator::feed_shared_starts(std::vector<Continuation*> sequences) {
  // `prepare` would undo the work on a sequence that is past LongRoPE's limit.
  std::erase_if(sequences,
                [&](const Continuation* one) { return one->length() > model_.spec().default_block.long_rope_after; });
  for (Continuation* sequence : sequences) prepare(*sequence);
  std::vector<Follower> waiting = find_followers(sequences);
  while (!waiting.empty()) {
    // All that have their start go on together, which fills the products.
    std::vector<Continuation*> running;
    std::ranges::copy_if(sequences, std::back_inserter(running), [&](const Continuation* one) {
      return one->fed_ + piece_ < one->length() && std::ranges::count(waiting, one, &Follower::sequence) == 0;
    });
    feed_pieces(running, {});
    std::erase_if(waiting, [](const Follower& follower) {
      if (follower.leader->fed_ != follower.length) return false;
      follower.sequence->cache_ = follower.leader->cache_;
      follower.sequence->fed_ = follower.length;
      return true;
    });
  }
}

Tensor Generator::next_logits(std::span<Continuation* const> sequences) {
  for (Continuation* sequence : sequences) prepare(*sequence);
  Tensor last_rows = step_.workspace.floats(sequences.size(), model_.spec().width);
  while (std::ranges::any_of(sequences, [](const Continuation* one) { return one->fed_ < one->length(); })) {
    feed_pieces(sequences, last_rows.matrix());
  }
  return model_.head().logits(step_.workspace, last_rows.matrix());
}

void Generator::feed_pieces(std::span<Continuation* const> sequences, Matrix last_rows) {
  // This bounds the activations. A sequence's pieces are cut by its own length alone.
  constexpr size_t kEnoughTokens = 512;
  std::vector<Token> tokens;
  std::vector<size_t> offsets{0};
  std::vector<size_t> chosen;
  std::vector<Sequences::Part> parts;
  std::vector<LayerState*> caches;
  for (size_t index = 0; index < sequences.size() && tokens.size() < kEnoughTokens; ++index) {
    Continuation& sequence = *sequences[index];
    const Range piece = run_from(sequence.fed_, piece_, sequence.length());
    if (piece.size() == 0) continue;
    std::ranges::copy(std::span(sequence.tokens_).subspan(piece.begin, piece.size()), std::back_inserter(tokens));
    offsets.push_back(tokens.size());
    chosen.push_back(index);
    parts.push_back({std::exchange(sequence.fed_, piece.end), sequence.length()});
    caches.push_back(&sequence.cache_);
  }

  const Workspace& workspace = step_.workspace;
  if (model_.spec().tied) {
    token_rows_.select(tokens, model_.spec().vocab_size);
    token_rows_.values = workspace.floats(token_rows_.ids().size(), model_.spec().width);
    model_.head().look_up(workspace, token_rows_.ids(), token_rows_.values.matrix());
  }
  CarriedTensors carried;
  const LayerContext context{&step_, {.offsets = offsets, .parts = parts}, {}, caches, &carried};
  Tensor hidden = token_tensor(tokens, workspace.pool);
  for (const auto& layer : model_.layers().first(model_.layers().size() - 1)) {
    Tape tape;
    hidden = layer->forward(std::move(hidden), tape, context);
  }
  for (size_t place = 0; place < chosen.size() && !last_rows.empty(); ++place) {
    std::copy_n(hidden.matrix().row(offsets[place + 1] - 1), hidden.cols(), last_rows.row(chosen[place]));
  }
}

}  // namespace stagecoach
