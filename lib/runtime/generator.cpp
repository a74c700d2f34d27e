#include "runtime/generator.h"

#include <array>

#include "base/error.h"

namespace stagecoach {

Generator::Generator(const Model& model, Workspace workspace, size_t piece)
    : model_(model), piece_(piece), step_{.workspace = workspace, .training = false, .token_rows = &token_rows_} {}

Tensor Generator::next_logits(std::span<Continuation* const> sequences) {
  const size_t positions = model_.options().positions;
  for (Continuation* sequence : sequences) {
    if (sequence->fed_ == sequence->length() || sequence->length() > positions) {
      throw Error("cannot go from {} tokens to {} in {} positions", sequence->fed_, sequence->length(), positions);
    }
    // LongRoPE then turns every key otherwise.
    const size_t limit = model_.spec().default_block.long_rope_after;
    if (sequence->fed_ > limit || sequence->length() <= limit) continue;
    sequence->fed_ = 0;
    sequence->cache_.clear();
  }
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
  const LayerContext context{&step_, {.offsets = offsets, .parts = parts}, {}, caches};
  Tensor hidden = token_tensor(tokens, workspace.pool);
  for (const auto& layer : model_.layers().first(model_.layers().size() - 1)) {
    Tape tape;
    hidden = layer->forward(std::move(hidden), tape, context);
  }
  for (size_t place = 0; place < chosen.size(); ++place) {
    std::copy_n(hidden.matrix().row(offsets[place + 1] - 1), hidden.cols(), last_rows.row(chosen[place]));
  }
}

}  // namespace stagecoach
