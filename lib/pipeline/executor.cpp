#include "pipeline/executor.h"

#include <numeric>
#include <utility>

#include "base/units.h"
#include "kernels/rows.h"
#include "schedules/pieces.h"
#include "schedules/prefixes.h"

namespace stagecoach {
namespace {

Sequences sequences_of(const Batch& batch, Range microbatches) {
  const size_t first = batch.microbatch_starts[microbatches.begin];
  return {std::span(batch.offsets).subspan(first, batch.microbatch_starts[microbatches.end] - first + 1), first};
}

std::span<const Token> part_of(const Batch& batch, const std::vector<Token>& tokens, Sequences sequences) {
  if (tokens.empty()) return {};
  return std::span(tokens).subspan(sequences.offsets.front() - batch.first_held, sequences.tokens());
}

std::span<const Token> tokens_of(const Batch& batch, Sequences sequences) {
  return sequences.tree ? std::span(sequences.tree->tokens).subspan(sequences.offsets.front(), sequences.tokens())
                        : part_of(batch, batch.tokens, sequences);
}

}  // namespace

Sequences Executor::Round::sequences(size_t id) const {
  const size_t index = microbatches.begin + id - first_id;
  return pass.tree ? pass.tree->view(index) : sequences_of(pass.batch, {index, index + 1});
}

Executor::Executor(World& world, const Model& model, Layout layout, Workspace workspace, size_t first_rank)
    : world_(world),
      model_(model),
      layout_(std::move(layout)),
      first_rank_(first_rank),
      mailbox_(world, workspace.pool, layout_.stages.size()),
      tied_table_(model, layout_, mailbox_, world.rank(), first_rank),
      step_{
          .workspace = workspace, .token_rows = &tied_table_.rows(), .last_stage_begin = layout_.stages.back().begin} {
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
    tied_table_.lend(pass.tree ? pass.tree->tokens : tokens_of(pass.batch, sequences_of(pass.batch, pass.microbatches)),
                     step_);
    loss = run_rounds(schedule, pass);
    for (LayerState& kept : continued_) kept.clear();
    tied_table_.give_back(step_);
    mailbox_.flush();
  });
  return loss;
}

double Executor::run_rounds(const Schedule& schedule, const Pass& pass) {
  const size_t count = pass.microbatches.size();
  const size_t each = std::min(count, whole_microbatches(schedule));
  const size_t prefixes = pass.tree ? pass.tree->prefixes : 0;
  const size_t pieces = pass.tree ? pass.tree->microbatches() - prefixes : count;
  // Without pieces, the schedule is walked as it is, so that the step allocates nothing.
  const bool cut = pieces > count || schedule.pieces > 1;
  const std::vector<size_t> counts = !cut        ? std::vector<size_t>()
                                     : pass.tree ? pass.tree->piece_counts()
                                                 : std::vector<size_t>(count, 1);
  const size_t ids = cut ? std::min(pieces, each * std::ranges::max(counts)) : each;
  for (LocalStage& local : stages_) local.manager.grow(ids + prefixes);

  Round of_prefixes{pass, {0, prefixes}, ids, pieces};
  if (prefixes > 0) walk(prefix_forwards(layout_.placement, ids, prefixes), of_prefixes);
  const size_t first = pass.tree ? prefixes : pass.microbatches.begin;
  double loss = 0;
  for (size_t done = 0, next = first; done < count; done += each) {
    const size_t microbatches = std::min(each, count - done);
    const auto some = cut ? std::span(counts).subspan(done, microbatches) : std::span<const size_t>();
    const size_t size = cut ? std::accumulate(some.begin(), some.end(), size_t{0}) : microbatches;
    const Round round{pass, {next, next + size}, 0, next - first, done + each >= count && prefixes == 0};
    cut ? walk(with_pieces(schedule, some), round) : walk(schedule, round);
    loss += loss_of(round);
    next += size;
  }
  of_prefixes.last = true;
  if (prefixes > 0 && pass.training) walk(prefix_backwards(layout_.placement, ids, prefixes), of_prefixes);
  return loss + loss_of(of_prefixes);
}

double Executor::loss_of(const Round& round) {
  double loss = 0;
  for (size_t id = round.ids().begin; id < round.ids().end && is_last(stages_.back().index); ++id) {
    loss += stages_.back().manager.get(id).loss;
  }
  return loss;
}

void Executor::prepare(const Schedule& schedule, const Pass& pass) {
  const size_t count = std::min(pass.microbatches.size(), whole_microbatches(schedule));
  if (count == 0 || (count < pass.microbatches.size() && !pass.in_rounds)) {
    throw Error("{} has {} microbatches, but the batch has {}", schedule.name, count, pass.microbatches.size());
  }
  if (schedule.prefixes > 0) {
    throw Error("{} has prefixes, but the executor adds those of the pass's tree", schedule.name);
  }
  const size_t in_tree = pass.tree ? pass.tree->microbatches() : 0;
  if (continued_.size() < in_tree) continued_.resize(in_tree);
  step_.continued = continued_;
  due_actions_ = std::max(pass.microbatches.size(), in_tree) * stages_.size() * (pass.training ? 2 : 1);
  done_actions_ = 0;
  step_.training = pass.training;
  step_.dropout = pass.dropout;
  step_.objective = pass.objective;
  step_.readout = pass.readout;
  step_.before_layer = pass.before_layer ? &pass.before_layer : nullptr;
  step_.tokens = pass.batch.offsets.back();
  step_.targets = pass.objective->terms(pass.batch.sequences(), pass.batch.targets());
}

void Executor::walk(const Schedule& schedule, const Round& round) {
  const Pass& pass = round.pass;
  const std::span<const Action> actions = schedule.actions.at(world_.rank() - first_rank_);
  const size_t earlier = spans_.size();
  const auto skipped = [&](const Action& action) { return !round.ids().contains(action.microbatch); };
  auto ahead = actions.begin();
  size_t expected = 0;
  const auto look_ahead = [&] {
    for (; ahead != actions.end() && expected < kLookAhead; ++ahead) {
      const std::optional<Need> need = need_of(*ahead);
      if (skipped(*ahead) || !need || need->from == world_.rank()) continue;
      mailbox_.expect(need->address, shape_at(need->address, round), need->from);
      ++expected;
    }
  };

  for (const Action& action : actions) {
    if (skipped(action)) continue;
    LocalStage& local = local_stage(action.stage);
    if (action.kind == ActionKind::kBackward || action.kind == ActionKind::kWeight) local.last_gradient = &action;
    // The first stage's inputs are the batch's tokens, which are all here.
    if (action.kind == ActionKind::kForward && action.stage == 0) local.manager.enqueue_forward(action.microbatch);
  }
  look_ahead();
  for (const Action& action : actions) {
    if (skipped(action)) continue;
    LocalStage& local = local_stage(action.stage);
    dequeue(local, action);
    if (const std::optional<Need> need = need_of(action); need && need->from != world_.rank()) --expected;
    look_ahead();
    mailbox_.tidy();

    step_.layer_done = pass.layer_done && round.last && &action == local.last_gradient ? &pass.layer_done : nullptr;
    const double start = steady_seconds();
    const double waited = world_.waited_seconds();
    Microbatch& microbatch = local.manager.get(action.microbatch);
    if (abandoned_) {
      skip(local, action, round);
    } else if (action.kind == ActionKind::kForward) {
      forward(local, microbatch, round);
    } else if (action.kind == ActionKind::kWeight) {
      local.stage.backward_weight(microbatch);
    } else {
      backward(
          local, microbatch,
          action.kind == ActionKind::kInput ? PipelineStage::Backward::kInputOnly : PipelineStage::Backward::kWhole);
    }
    step_.layer_done = nullptr;
    record({action, start, steady_seconds()}, round);
    busy_seconds_ -= world_.waited_seconds() - waited;
    // No backward holds a fast stage back in evaluation, so its outputs would pile up. Those of two
    // waves ago are sure to be taken.
    if (!pass.training) mailbox_.flush(2 * stages_.size());
    if (pass.proceed && !abandoned_) abandoned_ = !pass.proceed(ratio(done_actions_, due_actions_));
  }
  if (earlier >= kMostSpans) spans_.resize(earlier);
}

void Executor::record(Span span, const Round& round) {
  const ActionKind kind = span.action.kind;
  if (kind == ActionKind::kBackward || kind == ActionKind::kWeight) --in_flight_;
  if (kind != ActionKind::kInput) ++done_actions_;
  busy_seconds_ += span.end - span.start;
  span.action.microbatch += round.first_shown - round.first_id;
  spans_.push_back(span);
}

void Executor::skip(LocalStage& local, const Action& action, const Round& round) {
  const Pass& pass = round.pass;
  const size_t id = action.microbatch;
  const bool forwards = action.kind == ActionKind::kForward;
  // What it kept for a backward that will not come must not add to the memory in use.
  local.manager.get(id) = Microbatch(id);
  if (action.kind == ActionKind::kWeight) return;
  if (forwards && pass.training) ++in_flight_;
  if (forwards && pass.training && is_last(local.index)) local.manager.enqueue_backward(id);
  if (forwards ? is_last(local.index) : local.index == 0) return;
  const Address address = forwards ? Address{Payload::kActivations, local.index + 1, id}
                                   : Address{Payload::kGradients, local.index - 1, id};
  Tensor zeros(shape_at(address, round), step_.workspace.pool);
  fill_zero(step_.workspace.threads, zeros.bytes());
  mailbox_.send(address, std::move(zeros), rank_of(address.stage));
}

TensorShape Executor::shape_at(Address address, const Round& round) const {
  const Range layers = layout_.stages[address.stage];
  const size_t reader = address.payload == Payload::kActivations ? layers.begin : layers.end;
  return model_.layers()[reader]->edge_before(round.sequences(address.microbatch));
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

void Executor::forward(LocalStage& local, Microbatch& microbatch, const Round& round) {
  const Pass& pass = round.pass;
  const size_t id = microbatch.id;
  BufferPool* pool = step_.workspace.pool;
  microbatch.sequences = round.sequences(id);
  if (local.index == 0) microbatch.input = token_tensor(tokens_of(pass.batch, microbatch.sequences), pool);
  if (layout_.head_in(local.index).size() > 0 && !pass.tree) {
    microbatch.labels = token_tensor(part_of(pass.batch, pass.batch.labels, microbatch.sequences), pool);
  }
  if (pass.training) peak_in_flight_ = std::max(peak_in_flight_, ++in_flight_);

  local.stage.forward(microbatch, [&] { local.manager.maybe_clear_activation(id); });
  // Without a backward, nothing else frees what the earlier pieces keep.
  if (const size_t own = microbatch.sequences.microbatch;
      pass.tree && !pass.training && &local == &stages_.back() && !pass.tree->is_continued(own)) {
    for (size_t piece = pass.tree->first_piece(own); piece < own; ++piece) continued_[piece].clear();
  }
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
      return is_in_block(ledger.layers.begin, model_.spec().layers());
    });
  }
  return all;
}

}  // namespace stagecoach
