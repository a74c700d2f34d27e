#include "model/generator.h"

#include <array>

#include "base/error.h"

namespace stagecoach {

Generator::Generator(const Model& model, Workspace workspace)
    : model_(model), step_{.workspace = workspace, .training = false, .token_rows = &token_rows_} {}

Tensor Generator::feed(std::span<const Token> tokens) {
  if (tokens.empty() || position_ + tokens.size() > model_.options().positions) {
    throw Error("cannot add {} tokens to {} in {} positions", tokens.size(), position_, model_.options().positions);
  }
  // A long prompt goes in pieces, to bound the activations.
  constexpr size_t kPiece = 512;
  Tensor hidden;
  for (size_t at = 0; at < tokens.size(); at += kPiece) {
    hidden = run_layers(tokens.subspan(at, std::min(kPiece, tokens.size() - at)));
  }
  return model_.head().logits(step_.workspace, hidden.matrix().slice_rows({hidden.rows() - 1, hidden.rows()}));
}

Tensor Generator::run_layers(std::span<const Token> tokens) {
  const Workspace& workspace = step_.workspace;
  if (model_.spec().tied) {
    token_rows_.select(tokens, model_.spec().vocab_size);
    token_rows_.values = workspace.floats(token_rows_.ids().size(), model_.spec().width);
    model_.head().table().gather(workspace, token_rows_.ids(), token_rows_.values.matrix());
  }
  const std::array<size_t, 2> offsets{0, tokens.size()};
  const std::array caches{&cache_};
  const LayerContext context{&step_, {.offsets = offsets, .first_position = position_}, {}, caches};
  Tensor hidden = token_tensor(tokens, workspace.pool);
  for (const auto& layer : model_.layers().first(model_.layers().size() - 1)) {
    Tape tape;
    hidden = layer->forward(std::move(hidden), tape, context);
  }
  position_ += tokens.size();
  return hidden;
}

}  // namespace stagecoach
