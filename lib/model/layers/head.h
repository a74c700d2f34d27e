#pragma once

#include "kernels/loss.h"
#include "model/layers/adapter.h"
#include "model/layers/norm.h"
#include "model/layers/trained_tokens.h"

namespace stagecoach {

/// The logits of one slice of the vocabulary. The first slice has the final norm too, and the last gives the
/// log-probabilities to the step's `TokenObjective`. Each passes the next a row for each prediction: the normed input,
/// and the softmax's totals so far. The gradient comes back the same way, with the finished totals.
///
///   F   slice 0 ──> slice 1 ──> slice 2 ──> loss
///   I   slice 0 <── slice 1 <── slice 2 <────┘
///
/// A slice on an earlier stage keeps its logits from F to I. The last stage's slices keep only their input: the last
/// one's I computes the logits and both gradients of them all, a tile of predictions at a time. The bits are the same.
class Head final : public Layer {
 public:
  /// The columns that follow the normed input. They are more than the totals need, so that rows stay aligned.
  static constexpr size_t kTotalsWidth = 16;

  /// `before` is the slice before this one, if any.
  Head(const ModelSpec& spec, const ModelOptions& options, Head* before = nullptr);

  /// How many slices a model can have, if `options` asks for so many.
  static size_t possible_slices(const ModelSpec& spec, const ModelOptions& options);

  /// The last slice has no output. Outside training, it sets the tape's loss.
  Tensor forward(Tensor input, Tape& tape, const LayerContext& context) override;
  void record(Tensor input, Tape& tape, const LayerContext& context) override;
  /// The last slice takes no gradient, and sets the tape's loss.
  Tensor backward_input(Tensor grad_output, Tape& tape, const LayerContext& context) override;
  /// For a slice before the last, as on an earlier stage. On the last stage it costs nothing.
  LayerCost cost(const Workload& workload) const override;

  size_t input_width() const override { return spec().width + (before_ ? kTotalsWidth : 0); }
  TensorShape input_shape(Sequences sequences) const override;
  TensorShape output_shape(Sequences sequences) const override;

  /// Of a head in one slice: [tokens, vocabulary]
  Tensor logits(const Workspace& workspace, ConstMatrix input) const;

  Range vocabulary() const { return vocabulary_; }
  /// [its vocabulary, width]. If tied, also the embedding's.
  Parameter& table() { return table_; }
  /// For the embedding of a tied model: the rows of some of its tokens, and the way back for their gradients.
  void look_up(const Workspace& workspace, std::span<const Token> ids, Matrix rows) const;
  bool trains_rows() const { return table_.trainable() || !trained_tokens_.empty(); }
  void add_row_gradients(const Workspace& workspace, std::span<const Token> ids, ConstMatrix gradients);

 private:
  struct Tile;
  struct KeptLogits {
    Tensor values;

    size_t memory_bytes() const { return values.memory_bytes(); }
  };

  bool is_on_last_stage(const LayerContext& context) const { return index() >= context.step->last_stage_begin; }
  Tensor own_rows(std::span<const Token> ids, BufferPool* pool) const;

  /// The last slice's work. It writes `grad_input`, unless that is empty.
  double loss(ConstMatrix input, const LayerContext& context, Matrix grad_input);
  /// This slice's logits, before any cap.
  void score(const Workspace& workspace, ConstMatrix normed, Matrix logits) const;
  /// Adds the slices from `first` to this one to the tile's totals. `logits` has room for them all.
  void score_from(const Head& first, const Workspace& workspace, const Tile& tile, float* logits) const;
  LogitSlice slice_in(const Head& first, const Tile& tile, float* logits) const;

  // One slice's work on a tile.
  /// Fills `Tile::passed` from this slice's input.
  void begin(const Workspace& workspace, ConstMatrix input, const Tile& tile) const;
  /// Adds to `grad`, which is like `Tile::passed` and has the finished totals.
  void differentiate(const Workspace& workspace, const Tile& tile, const LogitSlice& slice, Matrix grad);
  /// Takes `grad` back through `begin`.
  void end(const Workspace& workspace, ConstMatrix input, const Tile& tile, Matrix grad, Matrix grad_input);

  /// Scales the logits by way of their factor, which is smaller. The same serves its gradient.
  void scale(const Threads& threads, Matrix normed) const;

  Head* before_;
  Range vocabulary_;
  std::optional<Norm> norm_;
  Parameter& table_;
  TrainedTokens trained_tokens_;
  Adapter adapter_;
};

}  // namespace stagecoach
