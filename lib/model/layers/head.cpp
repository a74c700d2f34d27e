#include "model/layers/head.h"

#include <cmath>
#include <utility>

#include "base/error.h"
#include "kernels/rows.h"
#include "model/layers/target_list.h"

namespace stagecoach {
namespace {

/// Each tile reads the whole table three times, so a smaller one would be slower.
constexpr size_t kTile = 256;

/// Slices are whole panels, and start at a block of an 8-bit optimizer's state.
size_t slice_grain(const ModelSpec& spec) { return spec.width % 2 == 0 ? kPanelCols : 2 * kPanelCols; }

Range vocabulary_of(const ModelSpec& spec, size_t slices, size_t slice) {
  const size_t grain = slice_grain(spec);
  const Range grains = share(ceil_div(spec.vocab_size, grain), slices, slice);
  return {grains.begin * grain, std::min(grains.end * grain, spec.vocab_size)};
}

NamedTensor table_part(const ModelSpec& spec, Range vocabulary) {
  return {.name = (spec.tied ? spec.body_prefix + spec.token_table : spec.head) + ".weight",
          .shape = {vocabulary.size(), spec.width},
          .rows_before = vocabulary.begin,
          .rows_after = spec.vocab_size - vocabulary.end};
}

void for_each_tile(size_t predictions, FunctionRef<void(Range)> visit) {
  const size_t tiles = ceil_div(predictions, kTile);
  for (size_t tile = 0; tile < tiles; ++tile) visit(share(predictions, tiles, tile));
}

Matrix values_in(Matrix passed) { return passed.slice_cols({0, passed.cols - Head::kTotalsWidth}); }
Matrix totals_in(Matrix passed) { return passed.slice_cols({passed.cols - Head::kTotalsWidth, passed.cols}); }

}  // namespace

/// Some of a microbatch's predictions.
struct Head::Tile {
  Tile(const TargetList& list, Range some, Matrix passed)
      : predictions(some),
        rows(list.rows().subspan(some.begin, some.size())),
        labels(list.labels().subspan(some.begin, some.size())),
        soft_labels(list.soft_labels().empty() ? list.soft_labels()
                                               : list.soft_labels().subspan(some.begin, some.size())),
        passed(passed) {}

  Range predictions;
  /// Of the first slice's input.
  std::span<const Token> rows;
  std::span<const Token> labels;
  std::span<const SoftLabel> soft_labels;
  /// What a slice passes to the next.
  Matrix passed;
};

size_t Head::possible_slices(const ModelSpec& spec, const ModelOptions& options) {
  // What LoRA trains here is one parameter, which lies beside the whole table that it amends.
  const std::optional<LoraSettings>& lora = options.lora;
  if (spec.sequence_head || (lora && (!lora->tokens.empty() || spec.adapts_table(*lora, spec.head)))) return 1;
  return std::clamp<size_t>(options.head_slices, 1, ceil_div(spec.vocab_size, slice_grain(spec)));
}

Head::Head(const ModelSpec& spec, const ModelOptions& options, Head* before)
    : Layer(spec, options, before ? before->index() + 1 : spec.layers() - 1),
      before_(before),
      vocabulary_(vocabulary_of(spec, options.head_slices, index() + 1 - spec.layers())),
      norm_(before ? std::nullopt : std::make_optional<Norm>(*this, spec.body_prefix + spec.final_norm, spec.width)),
      table_(add_weight({table_part(spec, vocabulary_)}, spec.initial_deviation, false, spec.tied)),
      trained_tokens_(*this, table_),
      adapter_(*this, "", {{{spec.head, vocabulary_.size()}}}, spec.width, {&table_}) {}

TensorShape Head::input_shape(Sequences sequences) const {
  return before_ ? output_shape(sequences) : Layer::input_shape(sequences);
}

TensorShape Head::output_shape(Sequences sequences) const {
  // An empty tensor would stand for none.
  return {std::max<size_t>(TargetList::most_predictions(sequences), 1), spec().width + kTotalsWidth};
}

Tensor Head::own_rows(std::span<const Token> ids, BufferPool* pool) const {
  Tensor rows = token_tensor(ids, pool);
  for (Token& row : rows.tokens()) row -= static_cast<Token>(vocabulary_.begin);
  return rows;
}

void Head::look_up(const Workspace& workspace, std::span<const Token> ids, Matrix rows) const {
  table_.gather(workspace, own_rows(ids, workspace.pool).tokens(), rows);
  trained_tokens_.overlay(ids, rows);
}

void Head::add_row_gradients(const Workspace& workspace, std::span<const Token> ids, ConstMatrix gradients) {
  if (table_.trainable()) {
    scatter_add_rows(workspace.threads, gradients, own_rows(ids, workspace.pool).tokens(), table_.gradient.matrix());
  }
  trained_tokens_.add_gradients(ids, gradients);
}

Tensor Head::forward(Tensor input, Tape& tape, const LayerContext& context) {
  const Workspace& workspace = context.workspace();
  if (is_last()) {
    tape.input = std::move(input);
    if (!context.step->training) tape.loss = loss(std::exchange(tape.input, {}).matrix(), context, {});
    return {};
  }
  if (is_on_last_stage(context)) return input;

  const TargetList list(context);
  Tensor passed(output_shape(context.sequences), workspace.pool);
  Tensor& logits = tape.saved.get<KeptLogits>(this).values;
  logits = workspace.floats(list.rows().size(), vocabulary_.size());
  for_each_tile(list.rows().size(), [&](Range some) {
    const Tile tile(list, some, passed.matrix().slice_rows(some));
    begin(workspace, input.matrix(), tile);
    score_from(*this, workspace, tile, logits.matrix().row(some.begin));
  });
  tape.input = std::move(input);
  return passed;
}

void Head::record(Tensor input, Tape& tape, const LayerContext& context) { forward(std::move(input), tape, context); }

Tensor Head::backward_input(Tensor grad_output, Tape& tape, const LayerContext& context) {
  if (is_on_last_stage(context) && !is_last()) return grad_output;
  const Workspace& workspace = context.workspace();
  const Tensor input = std::move(tape.input);
  Tensor grad_input(input.shape(), workspace.pool);
  fill_zero(workspace.threads, grad_input.bytes());
  if (is_last()) {
    tape.loss = loss(input.matrix(), context, grad_input.matrix());
    return grad_input;
  }

  const TargetList list(context);
  Tensor logits = std::move(tape.saved.get<KeptLogits>(this).values);
  for_each_tile(list.rows().size(), [&](Range some) {
    Tensor passed = workspace.floats(some.size(), grad_output.cols());
    const Tile tile(list, some, passed.matrix());
    const Matrix grad = grad_output.matrix().slice_rows(some);
    begin(workspace, input.matrix(), tile);
    differentiate(workspace, tile, slice_in(*this, tile, logits.matrix().row(some.begin)), grad);
    end(workspace, input.matrix(), tile, grad, grad_input.matrix());
  });
  return grad_input;
}

double Head::loss(ConstMatrix input, const LayerContext& context, Matrix grad_input) {
  const Workspace& workspace = context.workspace();
  Head* first = this;
  while (first->before_ && first->before_->is_on_last_stage(context)) first = first->before_;
  const TargetList list(context);
  const auto& objective = dynamic_cast<const TokenObjective&>(*context.step->objective);
  Targets targets = list.targets();
  // A weight, a log-probability and whether the label wins: for each prediction, and the same for each target.
  enum Row : size_t { kWeights, kLogProbs, kWins, kRows };
  Tensor of_predictions = workspace.floats(kRows, list.rows().size());
  Tensor of_targets = workspace.floats(kRows, targets.owners.size());
  const auto row_in = [](Tensor& numbers, Row row) {
    return numbers.floats().subspan(row * numbers.cols(), numbers.cols());
  };

  const auto score_tile = [&](Range some, bool with_gradient) {
    Tensor passed = workspace.floats(some.size(), spec().width + kTotalsWidth);
    Tensor logits = workspace.floats(some.size(), vocabulary_.end - first->vocabulary_.begin);
    const Tile tile(list, some, passed.matrix());
    first->begin(workspace, input, tile);
    score_from(*first, workspace, tile, logits.floats().data());
    for (size_t row = 0; row < some.size(); ++row) {
      float* totals = totals_in(tile.passed).row(row);
      totals[SoftmaxTotals::kWeight] = row_in(of_predictions, kWeights)[some.begin + row];
      row_in(of_predictions, kLogProbs)[some.begin + row] =
          tile.soft_labels.empty() ? SoftmaxTotals::log_probability(totals)
                                   : -SoftmaxTotals::divergence(totals, tile.soft_labels[row]);
      row_in(of_predictions, kWins)[some.begin + row] = totals[SoftmaxTotals::kLabelWins];
    }
    if (!with_gradient) return;
    Tensor grad(passed.shape(), workspace.pool);
    copy_to(Threads(), totals_in(tile.passed), totals_in(grad.matrix()));
    for (Head* slice = this; slice != first->before_; slice = slice->before_) {
      slice->differentiate(workspace, tile, slice->slice_in(*first, tile, logits.floats().data()), grad.matrix());
    }
    first->end(workspace, input, tile, grad.matrix(), grad_input);
  };
  const auto score_all = [&](bool with_gradient) {
    for_each_tile(of_predictions.cols(), [&](Range some) { score_tile(some, with_gradient); });
    for (size_t target = 0; target < of_targets.cols(); ++target) {
      for (const Row row : {kLogProbs, kWins}) {
        row_in(of_targets, row)[target] = row_in(of_predictions, row)[list.prediction_of(target)];
      }
    }
  };

  const bool scores_first = grad_input.empty() || objective.weighs_by_log_probs();
  std::ranges::fill(row_in(of_predictions, kWeights), 0.0F);
  if (scores_first) score_all(false);
  if (!grad_input.empty()) {
    objective.weigh(targets, scores_first ? row_in(of_targets, kLogProbs) : std::span<float>(),
                    ratio(1, context.step->targets), row_in(of_targets, kWeights));
    for (size_t target = 0; target < of_targets.cols(); ++target) {
      row_in(of_predictions, kWeights)[list.prediction_of(target)] += row_in(of_targets, kWeights)[target];
    }
    score_all(true);
  }
  targets.likeliest = row_in(of_targets, kWins);
  return objective.loss(targets, row_in(of_targets, kLogProbs));
}

LogitSlice Head::slice_in(const Head& first, const Tile& tile, float* logits) const {
  const size_t rows = tile.rows.size();
  return {{logits + rows * (vocabulary_.begin - first.vocabulary_.begin), rows, vocabulary_.size()},
          vocabulary_.begin,
          tile.labels,
          spec().logit_cap,
          tile.soft_labels};
}

void Head::score(const Workspace& workspace, ConstMatrix normed, Matrix logits) const {
  AdapterTape tape;
  adapter_.record(workspace, normed, tape);
  if (adapter_.width() > 0) adapter_.start_output(workspace, tape, {}, logits);
  multiply(workspace, engines().floats, as_is(normed), table_.factor(), logits,
           adapter_.width() > 0 ? Epilogue{.residual = logits} : Epilogue{});
  trained_tokens_.score(workspace, normed, logits);
}

void Head::score_from(const Head& first, const Workspace& workspace, const Tile& tile, float* logits) const {
  if (this != &first) before_->score_from(first, workspace, tile, logits);
  const LogitSlice slice = slice_in(first, tile, logits);
  score(workspace, values_in(tile.passed), slice.logits);
  add_to_softmax(workspace.threads, slice, totals_in(tile.passed));
}

void Head::begin(const Workspace& workspace, ConstMatrix input, const Tile& tile) const {
  if (!norm_) return copy_to(workspace.threads, input.slice_rows(tile.predictions), tile.passed);
  const Matrix normed = values_in(tile.passed);
  Tensor statistics = workspace.floats(normed.rows, kNormStatistics);
  gather_rows(workspace.threads, input, tile.rows, normed);
  norm_->forward(workspace.threads, normed, statistics.matrix(), normed);
  scale(workspace.threads, normed);
  SoftmaxTotals::reset(totals_in(tile.passed));
}

void Head::differentiate(const Workspace& workspace, const Tile& tile, const LogitSlice& slice, Matrix grad) {
  const Matrix normed = values_in(tile.passed);
  const Matrix sum = values_in(grad);
  softmax_gradient(workspace.threads, slice, totals_in(grad));
  if (table_.trainable()) {
    add_outer_products(workspace, engines().linear(), slice.logits, normed, table_.gradient.matrix());
  }
  const Tensor taken = trained_tokens_.take_gradients(workspace, normed, slice.logits);
  if (adapter_.width() > 0) {
    AdapterTape tape;
    adapter_.record(workspace, normed, tape);
    adapter_.start_input_gradient(workspace, slice.logits, tape, sum);
    adapter_.backward_weight(workspace, normed, slice.logits, tape);
  }
  multiply(workspace, engines().linear(), as_is(slice.logits), table_.factor().flipped(), sum,
           is_last() && adapter_.width() == 0 ? Epilogue{} : Epilogue{.residual = sum});
  trained_tokens_.add_input_gradient(workspace.threads, taken, sum);
}

void Head::end(const Workspace& workspace, ConstMatrix input, const Tile& tile, Matrix grad, Matrix grad_input) {
  const Threads& threads = workspace.threads;
  if (!norm_) return copy_to(threads, grad, grad_input.slice_rows(tile.predictions));
  Tensor picked = workspace.floats(grad.rows, input.cols);
  Tensor statistics = workspace.floats(grad.rows, kNormStatistics);
  gather_rows(threads, input, tile.rows, picked.matrix());
  norm_->forward(threads, picked.matrix(), statistics.matrix(), values_in(tile.passed));
  scale(threads, values_in(grad));
  norm_->backward(threads, picked.matrix(), statistics.matrix(), {}, values_in(grad));
  scatter_add_rows(threads, values_in(grad), tile.rows, grad_input);
}

void Head::scale(const Threads& threads, Matrix normed) const {
  if (spec().logit_scale != 1) scale_to(threads, normed, spec().logit_scale, normed);
}

Tensor Head::logits(const Workspace& workspace, ConstMatrix input) const {
  if (before_ || !is_last()) throw Error("only a head in one slice gives whole logits");
  Tensor normed = workspace.floats(input.rows, input.cols);
  Tensor statistics = workspace.floats(input.rows, kNormStatistics);
  Tensor scores = workspace.floats(input.rows, spec().vocab_size);
  norm_.value().forward(workspace.threads, input, statistics.matrix(), normed.matrix());
  scale(workspace.threads, normed.matrix());
  score(workspace, normed.matrix(), scores.matrix());
  if (spec().logit_cap > 0) cap_softly(scores.floats(), spec().logit_cap);
  return scores;
}

LayerCost Head::cost(const Workload& workload) const {
  const size_t width = spec().width;
  const Head* first = this;
  for (size_t count = 1; is_last() && count < workload.last_slices; ++count) first = first->before_;
  const size_t vocabulary = vocabulary_.end - first->vocabulary_.begin;
  const auto targets = static_cast<size_t>(std::ceil(static_cast<double>(workload.tokens) * workload.target_share));
  const size_t tiles = ceil_div(targets, kTile);
  const size_t tile = ceil_div(targets, std::max<size_t>(tiles, 1));
  const auto time_on = [&](Engine engine) {
    return static_cast<double>(tiles) * product_operations(tile, width, vocabulary, engine);
  };
  const double passes =
      kPassOperations * static_cast<double>(targets * (2 * vocabulary + (first->norm_ ? 4 : 0) * width));
  const double products = table_.trainable() ? 3 : 2;
  const double scoring = time_on(engines().floats) + passes;
  const bool scores_in_forward = !is_last() || !options().training;

  const size_t listed = workload.most_predictions();
  const size_t passed = float_bytes(std::max<size_t>(listed, 1), width + kTotalsWidth);
  const size_t input = first->norm_ ? float_bytes(workload.tokens, width) : passed;
  const size_t most = std::min(listed, kTile);
  const size_t logits = float_bytes(is_last() ? most : listed, vocabulary);
  const size_t threads = workload.threads;
  const size_t widest = first->vocabulary_.size() + (first == this ? 0 : slice_grain(spec()));
  const size_t panels = std::max(
      {product_scratch_bytes(engines().floats, most, width, threads),
       adapter_.scratch_bytes({.tokens = most, .threads = threads}, width, vocabulary),
       product_scratch_bytes(engines().linear(), most, widest, threads),
       table_.trainable() ? outer_products_scratch_bytes(engines().linear(), most, widest, width, threads) : 0});
  // Each position's label, and the numbers of each prediction and target.
  const size_t labels = workload.tokens * sizeof(Token);
  const size_t lists = labels + float_bytes(listed, 6) + listed * TargetList::kBytesPerTarget;
  const size_t scratch =
      logits + float_bytes(most, 2 * (width + kTotalsWidth + adapter_.width()) + kNormStatistics) + lists +
      std::max(panels + trained_tokens_.scratch_bytes(most, threads), float_bytes(most, first->norm_ ? width : 0));
  return {.forward = scores_in_forward ? scoring : 0,
          .input = (is_last() ? scoring : 0) + (products - 1) * time_on(engines().linear()) + passes,
          .recompute = is_last() ? 0 : scoring,
          .useful_flops = products * 2 * static_cast<double>(targets * vocabulary * width),
          .kept_bytes = input + labels + (is_last() ? 0 : logits),
          .forward_bytes = input + scratch + (is_last() ? 0 : passed),
          .backward_bytes = 2 * input + scratch + (is_last() ? 0 : passed)};
}

}  // namespace stagecoach
