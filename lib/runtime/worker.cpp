#include "runtime/worker.h"

#include <cmath>
#include <numeric>

#include "base/units.h"
#include "comm/collectives.h"
#include "runtime/weights_hash.h"
#include "schedules/generators.h"
#include "schedules/pieces.h"

namespace stagecoach {

Worker::Worker(World& world, const ModelSource& source, const Model& model, const Plan& plan,
               const RankResources& resources, const WorkerSettings& settings)
    : world_(world),
      mesh_(world.size(), world.size() / plan.schedule.ranks()),
      model_(model),
      layout_(plan.layout),
      schedule_(plan.schedule),
      dropout_{static_cast<float>(settings.dropout), RandomKey(settings.seed).with("dropout")},
      workspace_{Threads(resources.threads), &activations_},
      optimizer_(settings.optimizer, mesh_.replicas(), replica()),
      executor_(world, model, layout_, workspace_, mesh_.rank_at(replica(), 0)),
      sums_(2 * model.layers().size() + 2),
      scratch_(sums_.size()) {
  const size_t rank = mesh_.position_of(world.rank());
  const RankMemory& planned = plan.memory[rank];
  activation_room_ = resources.budget_bytes - planned.base - planned.state() - planned.packed - BufferPool::kHugePage;
  activations_.set_resident_limit(activation_room_);
  // The model outlives this worker's pools, so a failure must not leave it holding their tensors.
  try {
    for (const size_t index : layout_.layers_on(rank)) {
      layers_.push_back(model.layers()[index].get());
      source.load(*layers_.back(), {workspace_.threads, &state_}, settings.seed);
      optimizer_.add(*layers_.back(), {workspace_.threads, &state_});
      // A weight that is kept only as codes has left pages behind.
      if (std::ranges::any_of(layers_.back()->parameters(), &ProductUse::is_lossy, &Parameter::use)) state_.trim();
      if (planned.packs) layers_.back()->pack(workspace_, &state_);
    }
    state_.trim();
    activations_.trim();
    if (mesh_.replicas() > 1) replica_sum_.emplace(world, mesh_, layers_, optimizer_, workspace_);
  } catch (...) {
    for (Layer* layer : layers_) layer->release();
    throw;
  }
}

Worker::~Worker() {
  for (Layer* layer : layers_) layer->release();
}

void Worker::combine_sums() { sum_over_ranks(world_, sums_, scratch_, {"the loss and the gradient's norm"}); }

void Worker::reload(const ModelSource& source, std::uint64_t seed) {
  replica_sum_.reset();
  optimizer_.clear();
  for (Layer* layer : layers_) {
    layer->release();
    source.load(*layer, {workspace_.threads, &state_}, seed);
    state_.trim();
  }
}

void Worker::run(const Schedule& schedule, Pass pass) {
  if (!pass.batch.trees.empty()) pass.tree = &pass.batch.trees[replica()];
  std::ranges::fill(sums_, 0);
  gather_wait_seconds_ = 0;
  if (replica_sum_) {
    replica_sum_->start_gather();
    pass.before_layer = [this](size_t layer) {
      const double waited = world_.waited_seconds();
      replica_sum_->before_layer(layer);
      gather_wait_seconds_ += world_.waited_seconds() - waited;
    };
  }
  sums_.back() = executor_.run(schedule, pass);
  // A replica without microbatches has not asked for any weights.
  if (replica_sum_) replica_sum_->finish_gather();
}

void Worker::settle() {
  if (!replica_sum_) return;
  replica_sum_->start_gather();
  replica_sum_->finish_gather();
}

Worker::StepResult Worker::train(const Batch& batch, const Objective& objective, size_t step, double learning_rate,
                                 const std::function<void()>& before_update, std::function<bool(double)> proceed) {
  StepResult result;
  // GradCache (arXiv 2101.06983): the loss's gradient by each row is found first, from a pass with the same masks.
  if (const auto* of_rows = dynamic_cast<const SequenceObjective*>(&objective);
      of_rows && of_rows->spans_batch() && batch.microbatches() > 1) {
    of_rows->survey(workspace_, read_out(batch, false, dropout_.with(step)).matrix());
    result.compute_seconds = executor_.busy_seconds();
  }
  Pass pass{batch, my_microbatches(batch), true, dropout_.with(step), true, &objective};
  if (replica_sum_) pass.layer_done = [sum = &*replica_sum_](size_t layer) { sum->layer_done(layer); };
  pass.proceed = std::move(proceed);
  run(schedule_, std::move(pass));

  result.compute_seconds += executor_.busy_seconds();
  result.gather_wait_seconds = gather_wait_seconds_;
  const Stopwatch watch;
  const double waited = world_.waited_seconds();
  const size_t count = model_.layers().size();
  if (replica_sum_) replica_sum_->finish();
  result.sum_wait_seconds = world_.waited_seconds() - waited;
  for (Layer* layer : layers_) {
    sums_[count + layer->index()] = std::exchange(layer->expert_load().loss, 0);
    sums_[layer->index()] = optimizer_.gradient_squares(workspace_.threads, *layer);
  }
  sums_[2 * count] = executor_.abandoned() ? 1 : 0;
  combine_sums();
  result.abandoned = sums_[2 * count] > 0;
  const auto total = [&](size_t first) { return std::accumulate(&sums_[first], &sums_[first + count], 0.0); };
  result.loss = ratio(sums_.back(), objective.terms(batch.sequences(), batch.targets())) + total(count);

  result.grad_norm = std::sqrt(total(0));
  if (result.abandoned || !std::isfinite(result.grad_norm)) return result;

  const Stopwatch pause;
  if (before_update) before_update();
  const double paused = pause.seconds();
  for (Layer* layer : layers_) {
    optimizer_.update(workspace_.threads, *layer, step, learning_rate, result.grad_norm);
  }
  if (replica_sum_) {
    replica_sum_->weights_changed();
    result.sum_messages = replica_sum_->take_messages_sent();
  }
  result.optimizer_seconds = watch.seconds() - paused - (world_.waited_seconds() - waited);
  return result;
}

void Worker::run_forwards(Pass pass) {
  size_t pieces = 1;
  if (!pass.batch.trees.empty()) {
    for (const size_t count : pass.batch.trees[replica()].piece_counts()) pieces = std::max(pieces, count);
  }
  Schedule forwards = forward_only(
      layout_.placement, places_for(std::min(pass.microbatches.size(), whole_microbatches(schedule_)), pieces));
  forwards.pieces = pieces;
  run(forwards, std::move(pass));
}

double Worker::evaluate(const Batch& batch, const Objective& objective) {
  if (const auto* of_rows = dynamic_cast<const SequenceObjective*>(&objective)) {
    return of_rows->survey(workspace_, read_out(batch).matrix());
  }
  run_forwards({batch, my_microbatches(batch), false, {}, true, &objective});
  combine_sums();
  return sums_.back();
}

Tensor Worker::read_out(const Batch& batch, bool pooled, Dropout dropout) {
  constexpr Purpose kPurpose{"the batch's outputs"};
  const SequenceHead& head = model_.sequence_head();
  Tensor rows({batch.sequences(), pooled ? head.pooled_width() : head.outputs()});
  Pass pass{batch, my_microbatches(batch), false, dropout, true};
  pass.readout = {rows.matrix(), pooled};
  run_forwards(std::move(pass));
  for (size_t one = 0; one < mesh_.replicas(); ++one) {
    const Range microbatches = share(batch.microbatches(), mesh_.replicas(), one);
    const size_t first = float_bytes(batch.microbatch_starts[microbatches.begin], rows.cols());
    const size_t end = float_bytes(batch.microbatch_starts[microbatches.end], rows.cols());
    const size_t owner = mesh_.rank_at(one, layout_.placement.back());
    if (owner != 0 && (world_.is_root() || world_.rank() == owner)) {
      pass_bytes(world_, owner, 0, rows.bytes().first(end).subspan(first), kPurpose);
    }
  }
  broadcast_bytes(world_, rows.bytes(), kPurpose);
  return rows;
}

void Worker::reschedule(Schedule schedule) {
  schedule_ = std::move(schedule);
  activations_.trim();
}

std::uint64_t Worker::weights_hash(bool adapters) {
  settle();
  return hash_over_ranks(world_, model_, layout_, workspace_, adapters);
}

}  // namespace stagecoach
