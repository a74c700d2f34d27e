#include "pipeline/executor.h"

#include <utility>

#include "base/units.h"
#include "kernels/rows.h"

namespace stagecoach {
namespace {

Sequences sequences_of(const Batch& batch, Range microbatches) {
  const size_t first = batch.microbatch_starts[microbatches.begin];
  return {std::span(batch.offsets).subspan(first, batch.microbatch_starts[microbatches.end] - first + 1), first};
}

Sequences sequences_of(const Pass& pass, size_t id) {
  return sequences_of(pass.batch, {pass.microbatches.begin + id, pass.microbatches.begin + id + 1});
}

std::span<const Token> part_of(const Batch& batch, const std::vector<Token>& tokens, Sequences sequences) {
  if (tokens.empty()) return {};
  return std::span(tokens).subspan(sequences.offsets.front() - batch.first_held, sequences.tokens());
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

    stages_.push_back({index, std::move(stage), MicrobatchManager(0, true)});
  }
}

double Executor::run(const Schedule& schedule, const Pass& pass) {
  spans_.clear();
  busy_seconds_ = 0;
  abandoned_ = false;
  if (pass.microbatches.size() == 0) return 0;
  double loss = 0;
  world_.guard([&] {
    prepare(schedule, pass);
    tied_table_.lend(part_of(pass.batch, pass.batch.tokens, sequences_of(pass.batch, pass.microbatches)), step_);
    const size_t each = schedule.microbatches();
    for (size_t first = pass.microbatches.begin; first < pass.microbatches.end; first += each) {
      const Range round = run_from(first, each, pass.microbatches.end);
      const size_t earlier = spans_.size();
      Pass part = pass;
      part.microbatches = round;
      if (round.end < pass.microbatches.end) part.layer_done = nullptr;
      walk(schedule.actions.at(world_.rank() - first_rank_), part, pass.microbatches);
      for (Span& span : std::span(spans_).subspan(earlier)) {
        busy_seconds_ += span.end - span.start;
        span.action.microbatch += first - pass.microbatches.begin;
      }
      if (earlier >= kMostSpans) spans_.resize(earlier);
      for (size_t id = 0; id < round.size() && is_last(stages_.back().index); ++id) {
        loss += stages_.back().manager.get(id).loss;
      }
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
  step_.objective = pass.objective;
  step_.tokens = pass.batch.offsets.back();
  step_.targets = pass.objective->terms(pass.batch.sequences(), pass.batch.targets());
  for (LocalStage& local : stages_) local.manager.grow(count);
}

void Executor::walk(std::span<const Action> actions, const Pass& pass, Range whole) {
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

  for (const Action& action : actions) {
    const bool adds = action.kind == ActionKind::kBackward || action.kind == ActionKind::kWeight;
    if (adds && !skipped(action)) local_stage(action.stage).last_gradient = &action;
  }
  look_ahead();
  // The first stage's inputs are the batch's tokens, which are all here.
  for (size_t id = 0; id < pass.microbatches.size() && stages_.front().index == 0; ++id) {
    stages_.front().manager.enqueue_forward(id);
  }
  for (const Action& action : actions) {
    if (skipped(action)) continue;
    LocalStage& local = local_stage(action.stage);
    dequeue(local, action);
    if (const std::optional<Need> need = need_of(action); need && need->from != world_.rank()) --expected;
    look_ahead();
    mailbox_.tidy();

    step_.layer_done = pass.layer_done && &action == local.last_gradient ? &pass.layer_done : nullptr;
    const double start = steady_seconds();
    Microbatch& microbatch = local.manager.get(action.microbatch);
    if (abandoned_) {
      skip(local, action, pass);
    } else if (action.kind == ActionKind::kForward) {
      forward(local, microbatch, pass);
    } else if (action.kind == ActionKind::kWeight) {
      local.stage.backward_weight(microbatch);
    } else {
      backward(
          local, microbatch,
          action.kind == ActionKind::kInput ? PipelineStage::Backward::kInputOnly : PipelineStage::Backward::kWhole);
    }
    step_.layer_done = nullptr;
    spans_.push_back({action, start, steady_seconds()});
    if (action.kind == ActionKind::kBackward || action.kind == ActionKind::kWeight) --in_flight_;
    // No backward holds a fast stage back in evaluation, so its outputs would pile up. Those of two
    // waves ago are sure to be taken.
    if (!pass.training) mailbox_.flush(2 * stages_.size());
    if (!pass.proceed || abandoned_) continue;
    const double of_round = ratio(&action + 1 - actions.data(), actions.size());
    abandoned_ = !pass.proceed(ratio(pass.microbatches.begin - whole.begin, whole.size()) +
                               of_round * ratio(pass.microbatches.size(), whole.size()));
  }
}

void Executor::skip(LocalStage& local, const Action& action, const Pass& pass) {
  const size_t id = action.microbatch;
  const bool forwards = action.kind == ActionKind::kForward;
  // What it kept for a backward that will not come must not add to the memory in use.
  local.manager.get(id) = Microbatch(id);
  if (action.kind == ActionKind::kWeight) return;
  if (forwards && pass.training) ++in_flight_;
  if (forwards && pass.training && is_last(local.index)) local.manager.enqueue_backward(id);
  if (forwards ? is_last(local.index) : local.index == 0) return;
  const size_t stage = forwards ? local.index + 1 : local.index - 1;
  Tensor zeros = step_.workspace.floats(sequences_of(pass, id).tokens(), model_.spec().width);
  fill_zero(step_.workspace.threads, zeros.bytes());
  mailbox_.send({forwards ? Payload::kActivations : Payload::kGradients, stage, id}, std::move(zeros), rank_of(stage));
}

std::optional<Executor::Need> Executor::need_of(const Action& action) const {
  if (action.kind == ActionKind::kForward) {
    if (action.stage == 0) return std::nullopt;
    return Need{{Payload::kActivations, action.stage, action.microbatch}, rank_of(action.stage - 1)};
  }
  if (action.kind == ActionKind::kWeight || is_last(action.stage)) return std::nullopt;
  return Need{{Payload::kGradients, action.stage, action.microbatch}, rank_of(action.stage + 1)};
}

void Executor::admit(Address address) {
  MicrobatchManager& manager = local_stage(address.stage).manager;
  Microbatch& microbatch = manager.get(address.microbatch);
  if (address.payload == Payload::kActivations) {
    microbatch.input = mailbox_.take(address);
    manager.enqueue_forward(microbatch.id);
  } else {
    microbatch.grad_output = mailbox_.take(address);
    manager.enqueue_backward(microbatch.id);
  }
}

void Executor::dequeue(LocalStage& local, const Action& action) {
  while (const std::optional<Address> address = mailbox_.arrived()) admit(*address);
  if (action.kind == ActionKind::kWeight) return;
  const size_t id = action.microbatch;
  while (
      !(action.kind == ActionKind::kForward ? local.manager.dequeue_forward(id) : local.manager.dequeue_backward(id))) {
    const std::optional<Need> need = need_of(action);
    if (!need) throw Error("stage {} has no microbatch {} for {}", action.stage, id, to_string(action));
    admit(need->address);
  }
}

void Executor::forward(LocalStage& local, Microbatch& microbatch, const Pass& pass) {
  const size_t id = microbatch.id;
  BufferPool* pool = step_.workspace.pool;
  microbatch.sequences = sequences_of(pass, id);
  if (local.index == 0) {
    microbatch.input = token_tensor(part_of(pass.batch, pass.batch.tokens, microbatch.sequences), pool);
  }
  if (is_last(local.index)) {
    microbatch.labels = token_tensor(part_of(pass.batch, pass.batch.labels, microbatch.sequences), pool);
  }
  if (pass.training) peak_in_flight_ = std::max(peak_in_flight_, ++in_flight_);

  local.stage.forward(microbatch, [&] { local.manager.maybe_clear_activation(id); });
  // The last stage's backward starts from the loss, so it waits for no gradient.
  if (pass.training && is_last(local.index)) local.manager.enqueue_backward(id);
  if (auto output = std::exchange(microbatch.output, std::nullopt)) {
    mailbox_.send({Payload::kActivations, local.index + 1, id}, std::move(*output), rank_of(local.index + 1));
  }
}

void Executor::backward(LocalStage& local, Microbatch& microbatch, PipelineStage::Backward extent) {
  local.stage.backward(microbatch, extent,
                       [&] { local.manager.maybe_recompute_activation(microbatch.id, local.stage); });
  if (auto grad_input = std::exchange(microbatch.grad_input, std::nullopt)) {
    mailbox_.send({Payload::kGradients, local.index - 1, microbatch.id}, std::move(*grad_input),
                  rank_of(local.index - 1));
  }
}

QueueFigures Executor::forward_queues() const {
  QueueFigures all;
  for (const LocalStage& local : stages_) all.add(local.manager.forward_figures());
  return all;
}

QueueFigures Executor::backward_queues() const {
  QueueFigures all;
  for (const LocalStage& local : stages_) all.add(local.manager.backward_figures());
  return all;
}

std::vector<CheckpointLedger> Executor::ledgers() const {
  std::vector<CheckpointLedger> all;
  for (const LocalStage& local : stages_) {
    std::ranges::copy_if(local.manager.ledgers(), std::back_inserter(all), [&](const CheckpointLedger& ledger) {
      return is_in_block(ledger.layers.begin, model_.layers().size());
    });
  }
  return all;
}

}  // namespace stagecoach
