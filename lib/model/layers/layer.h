#pragma once

#include <deque>
#include <span>

#include "kernels/dropout.h"
#include "model/layer_index.h"
#include "model/layers/carried_tensors.h"
#include "model/layers/cost.h"
#include "model/layers/tape.h"
#include "model/objective.h"
#include "model/options.h"
#include "model/parameter.h"
#include "model/spec.h"
#include "model/token_rows.h"
#include "tensor/span_tree.h"

namespace stagecoach {

/// Where a `SequenceHead` leaves its results in a pass without a backward.
struct Readout {
  /// One for each sequence of the batch.
  Matrix rows{};
  /// They are the pooled vectors, before the head's own layers.
  bool pooled = false;
};

/// What all the microbatches of a step share.
struct StepContext {
  Workspace workspace;
  /// If not, no backward will follow.
  bool training = true;
  Dropout dropout{};
  /// The loss is the mean of this many terms, on all ranks together.
  size_t targets = 1;
  /// For the embedding of a model with a tied table.
  TokenRows* token_rows = nullptr;
  /// For the head.
  const Objective* objective = &next_token_objective();
  /// Of the whole batch.
  size_t tokens = 1;
  /// While a stage adds the step's last gradients: is told each layer that is done.
  const std::function<void(size_t layer)>* layer_done = nullptr;
  /// For each microbatch of a tree that is continued: what this rank's layers keep for the spans that continue it, from
  /// its forward to its backward. A checkpoint does not clear that.
  std::span<LayerState> continued{};
  Readout readout{};
  /// The first layer of the pipeline's last stage.
  size_t last_stage_begin = 0;
  /// Is told each layer that is about to be used, in either direction, and may wait for its weights.
  const std::function<void(size_t layer)>* before_layer = nullptr;

  void announce(size_t layer) const {
    if (before_layer) (*before_layer)(layer);
  }
};

/// What a mixture of experts has counted in its backwards.
struct ExpertLoad {
  /// For each expert. Empty in any other layer.
  std::vector<size_t> tokens;
  /// Its part of the step's weighted load-balancing loss, until that is taken.
  double loss = 0;
};

struct LayerContext {
  const StepContext* step = nullptr;
  Sequences sequences;
  /// For the head, unless a tree has the targets. A negative label is not a target, and is not pooled.
  std::span<const Token> labels{};
  /// Only while generating: what the layers remember of each sequence's earlier tokens.
  std::span<LayerState* const> caches{};
  /// Only a model that has such tensors needs it.
  CarriedTensors* carried = nullptr;

  const Workspace& workspace() const { return step->workspace; }
  const Threads& threads() const { return step->workspace.threads; }
  /// Null unless the microbatch belongs to a tree.
  const SpanTree* tree() const { return sequences.tree; }
  /// Whether later microbatches may continue this one.
  bool is_continued() const { return tree() && tree()->is_continued(sequences.microbatch); }
};

/// What each product in 8 bits takes to make bands of a weight that is held quantized.
inline double banding_operations(const Parameter& weight) {
  return weight.use.int8_forward && weight.use.coding
             ? kBandingOperations * static_cast<double>(weight.shape.elements())
             : 0;
}

/// The embedding, half a block, or a slice of the head. Activations are [tokens, width], but between those slices.
class Layer {
 public:
  virtual ~Layer() = default;
  Layer(const Layer&) = delete;
  Layer& operator=(const Layer&) = delete;

  /// F. Fills `tape` for the backward.
  virtual Tensor forward(Tensor input, Tape& tape, const LayerContext& context) = 0;
  /// Fills `tape` as `forward` does, without making the output.
  virtual void record(Tensor input, Tape& tape, const LayerContext& /*context*/) { tape.input = std::move(input); }
  /// I. Returns the input's gradient, and leaves on `tape` only what W needs: nothing, if it has done that work too.
  virtual Tensor backward_input(Tensor grad_output, Tape& tape, const LayerContext& context) = 0;
  /// W. Adds to the parameters' gradients, and empties `tape`.
  virtual void backward_weight(Tape& /*tape*/, const LayerContext& /*context*/) {}
  virtual LayerCost cost(const Workload& workload) const = 0;

  /// In the model, as layer_index.h numbers them.
  size_t index() const { return index_; }
  /// Whether it is the head or a slice of it, and whether it is the model's last layer.
  bool is_head() const { return index_ + 1 >= spec_.layers(); }
  bool is_last() const { return index_ + 2 == spec_.layers() + options_.head_slices; }
  /// The columns of the input: 1 for token ids.
  virtual size_t input_width() const { return index_ == 0 ? 1 : spec_.width; }
  /// What `forward` takes and returns. Their gradients have the same shapes.
  virtual TensorShape input_shape(Sequences sequences) const { return {sequences.tokens(), input_width()}; }
  virtual TensorShape output_shape(Sequences sequences) const { return {sequences.tokens(), spec_.width}; }
  /// What crosses a stage's edge before the layer, and after it: those, and any carried tensors.
  TensorShape edge_before(Sequences sequences) const { return with_carried(input_shape(sequences), index_); }
  TensorShape edge_after(Sequences sequences) const { return with_carried(output_shape(sequences), index_ + 1); }
  /// Whether, in a tree, its output matters only at the targets. That is so in the last block, unless a router there
  /// counts every token, or it reads a per-layer input, whose rows are not picked.
  bool computes_only_targets() const {
    return is_in_block(index_, spec_.layers()) && block_of(index_) + 1 == spec_.blocks &&
           !spec_.block(block_of(index_)).mlp.sublayer && !spec_.block(block_of(index_)).layer_input;
  }
  const ModelSpec& spec() const { return spec_; }
  const ModelOptions& options() const { return options_; }
  const Engines& engines() const { return options_.engines; }
  /// Whether the model's own weights are.
  bool frozen() const { return !options_.training || options_.lora; }

  /// Whether a parameter is saved with the LoRA adapter, as a classifier's head is too.
  bool is_in_adapter(const Parameter& parameter) const { return options_.lora && parameter.trainable(); }

  std::deque<Parameter>& parameters() { return parameters_; }
  const std::deque<Parameter>& parameters() const { return parameters_; }
  size_t held_bytes() const {
    size_t sum = 0;
    for (const Parameter& parameter : parameters()) sum += parameter.held_bytes();
    return sum;
  }
  /// Adds one of the model's own parameters, which is trained or frozen as the options say.
  Parameter& add_parameter(std::vector<NamedTensor> tensors, Initializer initializer);
  /// A vector that is saved with the weights, but never trained. It is a parameter whose gradient stays 0, which no
  /// optimizer moves, so snapshots and exports need not know of it.
  Parameter& add_buffer(std::string name, size_t size, float first_value) {
    return add_parameter({{std::move(name), {size}}}, {Initializer::Kind::kConstant, first_value});
  }
  /// `add_parameter` for one that an adapter may train whole. Its gradient must be found in a frozen layer too.
  Parameter& add_savable(NamedTensor tensor, Initializer initializer) {
    const bool saved = options_.lora && options_.lora->layout.saved.contains(spec_.bare_name(tensor.name));
    if (!saved) return add_parameter({std::move(tensor)}, initializer);
    return parameters_.emplace_back(std::vector{std::move(tensor)}, initializer, Role::kTrained, Dtype::kF32);
  }
  /// The size of LoRA on one of its modules, if that has it.
  std::optional<LoraSize> lora_size(const std::string& module) const {
    if (!options_.lora) return std::nullopt;
    return options_.lora->size_for(module, spec_.bare_name(module), is_in_block(index_, spec_.layers()));
  }
  /// `add_parameter` for a matrix that it multiplies by. `looked_up` is whether the embedding reads its rows too.
  Parameter& add_weight(std::vector<NamedTensor> tensors, float deviation, bool inputs_in_rows, bool looked_up = false);
  /// Whether it would hold that weight as the checkpoint's codes.
  bool keeps_codes_of(const std::string& tensor) const;

  /// Packs its weights for their products, in `pool`. That is only for speed, and changes no result. A frozen
  /// weight then has no `value`, and a trained one needs `Parameter::repack` after any change but the optimizer's.
  void pack(const Workspace& scratch, BufferPool* pool) {
    for (Parameter& parameter : parameters_) parameter.pack(scratch, pool);
  }
  /// Frees the parameters' memory.
  void release() {
    for (Parameter& parameter : parameters_) parameter.release();
  }

  /// If the use of a weight is lossy: the `hash_weights` of its own weights, taken while they were loaded.
  std::optional<std::uint64_t> loaded_hash() const { return loaded_hash_; }
  void set_loaded_hash(std::uint64_t hash) { loaded_hash_ = hash; }

  ExpertLoad& expert_load() { return expert_load_; }

  /// The mask for the `site`th use of dropout in this layer.
  Dropout dropout(const LayerContext& context, size_t site) const {
    return context.step->dropout.with(index_).with(site);
  }

 protected:
  /// `spec` and `options` must outlive the layer.
  Layer(const ModelSpec& spec, const ModelOptions& options, size_t index)
      : spec_(spec), options_(options), index_(index) {}

 private:
  TensorShape with_carried(TensorShape shape, size_t layer) const {
    shape.cols += spec_.carried_cols(layer);
    return shape;
  }

  const ModelSpec& spec_;
  const ModelOptions& options_;
  size_t index_;
  std::optional<std::uint64_t> loaded_hash_;
  std::deque<Parameter> parameters_;
  ExpertLoad expert_load_;
};

}  // namespace stagecoach
