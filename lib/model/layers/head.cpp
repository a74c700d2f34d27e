#include "model/layers/head.h"

#include <cmath>

#include "kernels/loss.h"
#include "kernels/rows.h"
#include "model/layers/target_list.h"

namespace stagecoach {
namespace {

/// Each tile reads the whole table three times, so a smaller one would be slower.
constexpr size_t kTile = 256;

std::string table_name(const ModelSpec& spec) {
  return (spec.tied ? spec.body_prefix + spec.token_table : spec.head) + ".weight";
}

}  // namespace

Head::Head(const ModelSpec& spec, const ModelOptions& options)
    : Layer(spec, options, spec.layers() - 1),
      norm_(*this, spec.body_prefix + spec.final_norm, spec.width),
      table_(add_weight({{table_name(spec), {spec.vocab_size, spec.width}}}, spec.initial_deviation, false, spec.tied)),
      trained_tokens_(*this, table_) {}

void Head::look_up(const Workspace& workspace, std::span<const Token> ids, Matrix rows) const {
  table_.gather(workspace, ids, rows);
  trained_tokens_.overlay(ids, rows);
}

void Head::add_row_gradients(const Threads& threads, std::span<const Token> ids, ConstMatrix gradients) {
  if (table_.trainable()) scatter_add_rows(threads, gradients, ids, table_.gradient.matrix());
  trained_tokens_.add_gradients(ids, gradients);
}

Tensor Head::forward(Tensor input, Tape& tape, const LayerContext& context) {
  if (context.step->training) {
    tape.input = std::move(input);
  } else {
    tape.loss = loss(input.matrix(), context, {});
  }
  return {};
}

Tensor Head::backward_input(Tensor /*grad_output*/, Tape& tape, const LayerContext& context) {
  const Tensor input = std::move(tape.input);
  Tensor grad_input(input.shape(), context.workspace().pool);
  fill_zero(context.threads(), grad_input.bytes());
  tape.loss = loss(input.matrix(), context, grad_input.matrix());
  return grad_input;
}

double Head::loss(ConstMatrix input, const LayerContext& context, Matrix grad_input) {
  const TargetList list(context);
  const auto& objective = dynamic_cast<const TokenObjective&>(*context.step->objective);
  const Targets targets = list.targets();
  const size_t count = list.rows().size();
  // The predictions' numbers, and the same for the targets.
  Tensor numbers = context.workspace().floats(2, count);
  Tensor of_targets = context.workspace().floats(2, targets.owners.size());
  const std::span<float> weights = numbers.floats().first(count);
  const std::span<float> log_probs = numbers.floats().last(count);
  const std::span<float> target_weights = of_targets.floats().first(of_targets.cols());
  const std::span<float> target_log_probs = of_targets.floats().last(of_targets.cols());
  const auto score_all = [&](Matrix grad) {
    const size_t tiles = ceil_div(count, kTile);
    for (size_t tile = 0; tile < tiles; ++tile) {
      const Range some = share(count, tiles, tile);
      const auto part = [&](auto all) { return all.subspan(some.begin, some.size()); };
      score(input, {part(list.rows()), part(list.labels()), part(weights), part(log_probs)}, context, grad);
    }
    for (size_t target = 0; target < target_log_probs.size(); ++target) {
      target_log_probs[target] = log_probs[list.prediction_of(target)];
    }
  };

  const bool scores_first = grad_input.empty() || objective.weighs_by_log_probs();
  std::ranges::fill(weights, 0.0F);
  if (scores_first) score_all({});
  if (!grad_input.empty()) {
    objective.weigh(targets, scores_first ? target_log_probs : std::span<float>(), ratio(1, context.step->targets),
                    target_weights);
    for (size_t target = 0; target < target_weights.size(); ++target) {
      weights[list.prediction_of(target)] += target_weights[target];
    }
    score_all(grad_input);
  }
  return objective.loss(targets, target_log_probs);
}

void Head::score(ConstMatrix input, const Tile& tile, const LayerContext& context, Matrix grad_input) {
  const std::span<const Token> targets = tile.rows;
  const Workspace& workspace = context.workspace();
  const size_t count = targets.size();
  Tensor scores = workspace.floats(count, spec().vocab_size);
  Tensor picked = workspace.floats(count, input.cols);
  Tensor normed = workspace.floats(count, input.cols);
  Tensor statistics = workspace.floats(count, kNormStatistics);
  gather_rows(workspace.threads, input, targets, picked.matrix());
  norm_.forward(workspace.threads, picked.matrix(), statistics.matrix(), normed.matrix());
  scale(workspace.threads, normed.matrix());
  multiply(workspace, engines().floats, as_is(normed.matrix()), table_.factor(), scores.matrix());
  trained_tokens_.score(workspace, normed.matrix(), scores.matrix());

  dynamic_cast<const TokenObjective&>(*context.step->objective)
      .score(workspace.threads, {scores.matrix(), tile.labels, tile.weights, tile.log_probs, spec().logit_cap});

  if (!grad_input.empty()) {
    if (table_.trainable()) {
      add_outer_products(workspace, engines().linear(), scores.matrix(), normed.matrix(), table_.gradient.matrix());
    }
    const Tensor taken = trained_tokens_.take_gradients(workspace, normed.matrix(), scores.matrix());
    const Matrix grad = normed.matrix();
    multiply(workspace, engines().linear(), as_is(scores.matrix()), table_.factor().flipped(), grad);
    trained_tokens_.add_input_gradient(workspace.threads, taken, grad);
    scale(workspace.threads, grad);
    norm_.backward(workspace.threads, picked.matrix(), statistics.matrix(), {}, grad);
    scatter_add_rows(workspace.threads, grad, targets, grad_input);
  }
}

void Head::scale(const Threads& threads, Matrix normed) const {
  if (spec().logit_scale != 1) scale_to(threads, normed, spec().logit_scale, normed);
}

Tensor Head::logits(const Workspace& workspace, ConstMatrix input) const {
  Tensor normed = workspace.floats(input.rows, input.cols);
  Tensor statistics = workspace.floats(input.rows, kNormStatistics);
  Tensor scores = workspace.floats(input.rows, spec().vocab_size);
  norm_.forward(workspace.threads, input, statistics.matrix(), normed.matrix());
  scale(workspace.threads, normed.matrix());
  multiply(workspace, engines().floats, as_is(normed.matrix()), table_.factor(), scores.matrix());
  trained_tokens_.score(workspace, normed.matrix(), scores.matrix());
  if (spec().logit_cap > 0) cap_softly(scores.floats(), spec().logit_cap);
  return scores;
}

LayerCost Head::cost(const Workload& workload) const {
  const size_t width = spec().width;
  const auto targets = static_cast<size_t>(std::ceil(static_cast<double>(workload.tokens) * workload.target_share));
  const size_t tiles = ceil_div(targets, kTile);
  const size_t tile = ceil_div(targets, std::max<size_t>(tiles, 1));
  const auto time_on = [&](Engine engine) {
    return static_cast<double>(tiles) * product_operations(tile, width, spec().vocab_size, engine);
  };
  const double product = time_on(engines().floats);
  const double passes = kPassOperations * static_cast<double>(targets * (4 * spec().vocab_size + 8 * width));
  const double products = table_.trainable() ? 3 : 2;

  const size_t stream = float_bytes(workload.tokens, width);
  const size_t listed = workload.tree.spans > 0 ? workload.tree.targets : workload.tokens;
  const size_t most = std::min(listed, kTile);
  const size_t tile_values = float_bytes(most, spec().vocab_size + 2 * width + kNormStatistics);
  // Each position's label, and each target's two weights and log-probabilities.
  const size_t lists = workload.tokens * sizeof(Token) + float_bytes(listed, 4) + listed * TargetList::kBytesPerTarget;
  const size_t threads = workload.threads;
  const size_t panels = std::max(
      {product_scratch_bytes(engines().floats, most, width, threads),
       product_scratch_bytes(engines().linear(), most, spec().vocab_size, threads),
       table_.trainable() ? outer_products_scratch_bytes(engines().linear(), most, spec().vocab_size, width, threads)
                          : 0});
  const size_t scratch = tile_values + lists + panels + trained_tokens_.scratch_bytes(most, threads);
  return {.forward = options().training ? 0 : product + passes,
          .input = product + (products - 1) * time_on(engines().linear()) + passes,
          .useful_flops = products * 2 * static_cast<double>(targets * table_.shape.elements()),
          .kept_bytes = stream + workload.tokens * sizeof(Token),
          .forward_bytes = stream + scratch,
          .backward_bytes = 2 * stream + scratch};
}

}  // namespace stagecoach
