#include "pipeline/executor.h"

#include <utility>

#include "base/units.h"

namespace stagecoach {
namespace {

Sequences sequences_of(const Batch& batch, Range microbatches) {
  const size_t first = batch.microbatch_starts[microbatches.begin];
  return {std::span(batch.offsets).subspan(first, batch.microbatch_starts[microbatches.end] - first + 1), first};
}

Sequences sequences_of(const Pass& pass, size_t id) {
  return sequences_of(pass.batch, {pass.microbatches.begin + id, pass.microbatches.begin + id + 1});
}

std::span<const Token> part_of(const std::vector<Token>& tokens, Sequences sequences) {
  return std::span(tokens).subspan(sequences.offsets.front(), sequences.tokens());
}

}  // namespace

Executor::Executor(World& world, const Model& model, Layout layout, Workspace workspace, size_t first_rank)
    : world_(world),
      model_(model),
      layout_(std::move(layout)),
      first_rank_(first_rank),
      mailbox_(world, workspace.pool, layout_.stages.size()),
      tied_table_(model, mailbox_, world.rank(), rank_of(0), rank_of(layout_.stages.size() - 1)),
      step_{.workspace = workspace, .token_rows = &tied_table_.rows()} {
  layout_.recomputed.resize(model.layers().size());
  for (size_t index = 0; index < layout_.stages.size(); ++index) {
    if (rank_of(index) != world.rank()) continue;
    PipelineStage stage(model.layers(layout_.stages[index]), step_, layout_.recomputed);
    std::vector<CheckpointLedger> ledgers;
    for (const auto& [layers, checkpointed] : stage.segments()) ledgers.push_back({layers, checkpointed});
    stages_.push_back({index, std::move(stage), MicrobatchManager(0, false), std::move(ledgers)});
  }
}

double Executor::run(const Schedule& schedule, const Pass& pass) {
  spans_.clear();
  busy_seconds_ = 0;
  if (pass.microbatches.size() == 0) return 0;
  double loss = 0;
  world_.guard([&] {
    prepare(schedule, pass);
    tied_table_.lend(part_of(pass.batch.tokens, sequences_of(pass.batch, pass.microbatches)), step_);
    const size_t each = schedule.microbatches();
    for (size_t first = pass.microbatches.begin; first < pass.microbatches.end; first += each) {
      const Range round = run_from(first, each, pass.microbatches.end);
      const size_t earlier = spans_.size();
      walk(schedule.actions.at(world_.rank() - first_rank_), {pass.batch, round, pass.training, pass.dropout});
      for (Span& span : std::span(spans_).subspan(earlier)) {
        busy_seconds_ += span.end - span.start;
        span.action.microbatch += first - pass.microbatches.begin;
      }
      if (earlier >= kMostSpans) spans_.resize(earlier);
      for (size_t id = 0; id < round.size() && is_last(stages_.back().index); ++id)
        loss += stages_.back().manager.get(id).loss;
    }
    tied_table_.give_back(step_);
    mailbox_.flush();
  });
  return loss;
}

void Executor::prepare(const Schedule& schedule, const Pass& pass) {
  const size_t count = std::min(pass.microbatches.size(), schedule.microbatches());
  if (count == 0 || (count < pass.microbatches.size() && !pass.in_rounds)) {
    throw Error("{} has {} microbatches, but the batch has {}", schedule.name, count, pass.microbatches.size());
  }
  step_.training = pass.training;
  step_.dropout = pass.dropout;
  step_.targets = pass.batch.targets();
  for (LocalStage& local : stages_) {
    if (local.manager.size() >= count) continue;
    local.manager = MicrobatchManager(count, std::ranges::any_of(local.ledgers, &CheckpointLedger::checkpointed));
  }
}

void Executor::walk(std::span<const Action> actions, const Pass& pass) {
  const auto skipped = [&](const Action& action) { return action.microbatch >= pass.microbatches.size(); };
  auto ahead = actions.begin();
  size_t expected = 0;
  const auto look_ahead = [&] {
    for (; ahead != actions.end() && expected < kLookAhead; ++ahead) {
      const std::optional<Need> need = need_of(*ahead);
      if (skipped(*ahead) || !need || need->from == world_.rank()) continue;
      mailbox_.expect(need->address, {sequences_of(pass, ahead->microbatch).tokens(), model_.spec().width}, need->from);
      ++expected;
    }
  };

  look_ahead();
  for (const Action& action : actions) {
    if (skipped(action)) continue;
    LocalStage& local = *std::ranges::find(stages_, action.stage, &LocalStage::index);
    if (action.kind == ActionKind::kForward) local.manager.enqueue_forward(action.microbatch);
    if (action.kind == ActionKind::kBackward || action.kind == ActionKind::kInput) {
      local.manager.enqueue_backward(action.microbatch);
    }

    std::optional<Tensor> received;
    if (const std::optional<Need> need = need_of(action)) {
      received = mailbox_.take(need->address);
      if (need->from != world_.rank()) --expected;
      look_ahead();
    }
    mailbox_.tidy();

    const double start = steady_seconds();
    if (action.kind == ActionKind::kForward) {
      forward(local, std::move(received), pass);
    } else if (action.kind == ActionKind::kWeight) {
      local.stage.backward_weight(local.manager.get(action.microbatch));
    } else {
      backward(
          local, std::move(received),
          action.kind == ActionKind::kInput ? PipelineStage::Backward::kInputOnly : PipelineStage::Backward::kWhole);
    }
    spans_.push_back({action, start, steady_seconds()});
    if (action.kind == ActionKind::kBackward || action.kind == ActionKind::kWeight) --in_flight_;
    // No backward holds a fast stage back in evaluation, so its outputs would pile up. Those of two
    // waves ago are sure to be taken.
    if (!pass.training) mailbox_.flush(2 * stages_.size());
  }
}

std::optional<Executor::Need> Executor::need_of(const Action& action) const {
  if (action.kind == ActionKind::kForward) {
    if (action.stage == 0) return std::nullopt;
    return Need{{Cargo::kActivations, action.stage, action.microbatch}, rank_of(action.stage - 1)};
  }
  if (action.kind == ActionKind::kWeight || is_last(action.stage)) return std::nullopt;
  return Need{{Cargo::kGradients, action.stage, action.microbatch}, rank_of(action.stage + 1)};
}

void Executor::forward(LocalStage& local, std::optional<Tensor> input, const Pass& pass) {
  const size_t id = local.manager.dequeue_forward().value();
  Microbatch& microbatch = local.manager.get(id);
  BufferPool* pool = step_.workspace.pool;
  microbatch.sequences = sequences_of(pass, id);
  microbatch.input = input ? std::move(input) : token_tensor(part_of(pass.batch.tokens, microbatch.sequences), pool);
  if (is_last(local.index)) microbatch.labels = token_tensor(part_of(pass.batch.labels, microbatch.sequences), pool);
  if (pass.training) peak_in_flight_ = std::max(peak_in_flight_, ++in_flight_);

  local.stage.forward(microbatch, [&] {
    local.manager.maybe_clear_activation(id);
    local.ledgers[microbatch.depth - 1].hold(microbatch.saved[microbatch.depth - 1].bytes());
  });
  if (auto output = std::exchange(microbatch.output, std::nullopt)) {
    mailbox_.send({Cargo::kActivations, local.index + 1, id}, std::move(*output), rank_of(local.index + 1));
  }
}

void Executor::backward(LocalStage& local, std::optional<Tensor> grad_output, PipelineStage::Backward extent) {
  const size_t id = local.manager.dequeue_backward().value();
  Microbatch& microbatch = local.manager.get(id);
  microbatch.grad_output = std::move(grad_output);
  local.stage.backward(microbatch, extent, [&] {
    CheckpointLedger& ledger = local.ledgers[microbatch.depth - 1];
    ledger.release(microbatch.saved[microbatch.depth - 1].bytes());
    if (!ledger.checkpointed) return;
    const Stopwatch watch;
    local.manager.maybe_recompute_activation(id, local.stage);
    ledger.recompute_seconds += watch.seconds();
    ++ledger.recomputations;
  });
  if (auto grad_input = std::exchange(microbatch.grad_input, std::nullopt)) {
    mailbox_.send({Cargo::kGradients, local.index - 1, id}, std::move(*grad_input), rank_of(local.index - 1));
  }
}

std::vector<CheckpointLedger> Executor::ledgers() const {
  std::vector<CheckpointLedger> all;
  for (const LocalStage& local : stages_) {
    std::ranges::copy_if(local.ledgers, std::back_inserter(all), [&](const CheckpointLedger& ledger) {
      return is_in_block(ledger.layers.begin, model_.layers().size());
    });
  }
  return all;
}

}  // namespace stagecoach
