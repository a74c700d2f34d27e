#include <cmath>

#include "base/machine.h"
#include "base/progress_bar.h"
#include "base/signals.h"
#include "base/strings.h"
#include "comm/collectives.h"
#include "comm/starter.h"
#include "formats/card_file.h"
#include "infer/scoring.h"
#include "report/report_files.h"
#include "snapshot/migration/migration.h"
#include "snapshot/resume.h"
#include "snapshot/snapshot_folder.h"
#include "train/reporting/start_text.h"
#include "train/setup/starting_state.h"
#include "train/trainer.h"

namespace stagecoach {
namespace {

/// The quick checks, before anything is downloaded or tokenized. It names the run's folder if the user did not.
std::unique_ptr<RunFolder> check_first(World& world, Settings& settings) {
  check_combination(settings);
  SaveSettings& save = settings.save;
  if (save.out.empty() && !save.no_save) {
    std::string name = new_run_folder();
    broadcast_list(world, name, {"the run's folder"});
    save.out = name;
  }
  if (!world.is_root()) return nullptr;
  check_report_paths(settings.reports, save.out);
  return save.out.empty() ? nullptr : std::make_unique<RunFolder>(save, settings.model);
}

}  // namespace

Trainer::Trainer(World& world, Settings settings, Stopwatch launch)
    : world_(world),
      console_(world.is_root()),
      folder_(check_first(world, settings)),
      job_(world, console_, with_saved_start(world, settings), Job::Kind::kTraining),
      save_(job_.settings().save),
      task_(job_.task()),
      sizes_(job_.request().sizes),
      length_(job_.settings().length, job_.rate(), job_.data().samples, sizes_.batch_size, settings.sizes.dynamic),
      sizer_(job_.settings().sizes, job_.model(), job_.request(), job_.plan()),
      watch_(job_.settings().validation, job_.data(), job_.validation(), length_.total_steps({}, sizes_.batch_size),
             sizes_.batch_size),
      clock_(launch, settings.time_limit_seconds),
      interruption_(world, save_.out),
      loader_(world, job_.data(), settings.order()),
      output_(world, save_, job_.source(), job_.data().dataset.get(), task_.remembered_name()),
      recorder_(world, job_, folder_.get()),
      worker_(set_up()),
      snapshots_(world, save_, *worker_, output_.description(), recorder_.history(), clock_),
      launch_(launch) {}

void Trainer::run() {
  world_.guard([&] {
    begin();
    Decision decision;
    while (!finished() && !interruption_.happened()) {
      if (!take_step()) {
        leave_step();
        break;
      }
      if (validation_due()) {
        state_.validation_pending = true;
        snapshots_.offer(current_state());
        validate_step();
      }
      if (world_.is_root()) {
        recorder_.publish_step(current_state(), length_.total_steps(state_.progress, sizes_.batch_size));
        decision = decide(recorder_.history().back());
      }
      broadcast(world_, decision, {"the next step's sizes"});
      resize(decision.size);

      const bool last = finished() || decision.stop != StopCause::kNone;
      if (decision.commit || decision.save) snapshots_.commit();
      // Otherwise the next step tries them.
      if (decision.save && last) try_weights();
      if (decision.save) snapshots_.start(current_state(), best_step());
      if (decision.save) saved_step_ = state_.progress.step;
      if (last) break;
      snapshots_.offer(current_state());
    }
    finish(interruption_.happened() ? interruption_.cause() : decision.stop);
  });
}

std::unique_ptr<Worker> Trainer::set_up() {
  if (world_.is_root()) check_report_paths(job_.settings().reports, job_.source());
  if (folder_) {
    folder_->claim();
    migrate_run_folder(save_.out, save_.first_format);
  }
  if (folder_ && !folder_->locked()) {
    console_.warn(fmt::format("the file system of {} has no locks, so nothing keeps a second job out of it.",
                              save_.out.string()));
  }
  if (save_.snapshots()) require_shared_folder(world_, save_.out);
  if (world_.is_root()) announce(console_, job_, length_);
  precede_task();
  return std::make_unique<Worker>(world_, job_.source(), job_.model(), job_.plan(), job_.survey().ranks[world_.rank()],
                                  job_.settings().worker());
}

void Trainer::begin() {
  History& history = recorder_.history();
  state_ = starting_state(job_, save_.out.empty() ? 0 : worker_->weights_hash(false));
  check_ = resume_check(job_, state_);
  if (folder_ && state_.lora) output_.record_base();
  save_on_signals();
  prepare_task();
  const size_t planned_steps = length_.total_steps({}, sizes_.batch_size);
  const bool fresh = !save_.resume || !resume_snapshot(world_, console_, save_.out, check_, *worker_, state_, history);
  if (!fresh) {
    snapshots_.note_resumed();
    carry_on(planned_steps);
  } else if (const auto result = job_.validation().samples > 0 ? validate() : std::nullopt) {
    state_.initial_validation_loss = result->loss;
    console_.say("validation loss {:.4f} before training", result->loss);
  }
  saved_step_ = state_.progress.step;
  state_.planned_steps = planned_steps;
  earlier_seconds_ = state_.elapsed_seconds;
  for (const auto& [step, loss] : validation_losses(state_.initial_validation_loss, history)) watch_.add(step, loss);
  broadcast(world_, watch_, {"the validations so far"});
  state_.validation_pending = state_.validation_pending && validation_due();
  if (state_.validation_pending) validate_step();
  // These are the weights that the launch began with.
  tried_ = tried_ || interruption_.happened();

  recorder_.begin(state_);
  snapshots_.arm(folder_.get(), best_step());
  size_t state_bytes = 0;
  for (const RankMemory& memory : job_.plan().memory) state_bytes += memory.weights + memory.optimizer;
  clock_.expect_save_of(folder_ ? state_bytes : 0);
  // The starting weights are the best so far.
  if (save_.keep_best && fresh && !interruption_.happened()) snapshots_.start(current_state(), 0);
}

void Trainer::save_on_signals() {
  if (!folder_ || std::exchange(saves_on_signals_, true)) return;
  before_ending_by_signal([run = save_.out] { set_run_status(run, RunStatus::kStopped); });
  defer_signals();
  tell_starter(OnStop::kSaves);
}

size_t Trainer::samples_used() const {
  const Settings& settings = job_.settings();
  const bool by_steps = settings.length.steps && settings.sizes.dynamic != DynamicBatching::kGlobal;
  return std::min(job_.data().samples, by_steps ? settings.length.steps.value_or(0) * sizes_.batch_size : SIZE_MAX);
}

fs::path Trainer::cache_folder() const { return save_.snapshots() ? snapshots_of(save_.out) : fs::path(); }

void Trainer::precede_task() {
  if (!task_.has_frozen_model()) return;
  // A run that is refused must not replace a cache, nor first spend hours on one. The weights are compared later.
  if (world_.is_root() && save_.resume) {
    Recipe saved = newest_state(save_.out).recipe;
    const RunState state = starting_state(job_, 0);
    if (saved.contains(kWeightsKey)) saved[kWeightsKey] = state.recipe.at(kWeightsKey);
    resume_check(job_, state).compare(save_.out, saved, 0);
  }
  const Stopwatch pass;
  const auto stops = [&] {
    save_on_signals();
    return interruption_.ends_pass(pass, clock_.out_of_time());
  };
  task_.precede({world_, console_, job_.survey(), job_.settings().model.base_bits, job_.data(), job_.validation(),
                 job_.settings().order(), samples_used(), cache_folder(), stops});
  trim_heap();
}

void Trainer::prepare_task() {
  const Settings& settings = job_.settings();
  const auto cache_key = [&] {
    // A run that is refused must not replace a cache.
    if (world_.is_root() && save_.resume) check_.compare(save_.out, newest_state(save_.out).recipe, 0);
    return starting_model_key(job_, check_, worker_->weights_hash(true));
  };
  const Stopwatch pass;
  const auto stops = [&] { return interruption_.ends_pass(pass, clock_.out_of_time()); };
  bool needs_head = job_.source().fresh_head && job_.source().weights;
  if (needs_head && save_.resume) {
    needs_head = world_.is_root() && list_snapshots(save_.out).empty();
    broadcast(world_, needs_head, {"how the run began"});
  }
  task_.prepare({world_, console_, *worker_, sizes_, job_.data(), job_.validation(), settings.order(), samples_used(),
                 cache_folder(), cache_key, stops, needs_head, settings.hosts.timeout_seconds});
}

void Trainer::carry_on(size_t planned_steps) {
  const std::string_view flag = job_.settings().length.steps ? "--steps" : "--epochs";
  if (length_.overrun(state_.progress)) {
    throw InputError("--resume: the run has already taken {}, which is past its end. Raise {}.",
                     plural(state_.progress.step, "step"), flag);
  }
  if (const auto best = save_.keep_best && folder_ ? step_in_card(save_.out / "model") : std::nullopt;
      best > planned_steps) {
    throw InputError("--resume: the run's model is the best of {}, which is past its end. Raise {}.",
                     plural(best.value_or(0), "step"), flag);
  }
  if (length_.finished(state_.progress) && !state_.validation_pending) {
    console_.say("The run has already finished. To train further, raise {}.", flag);
  }
  if (job_.rate().decay != Decay::kConstant && planned_steps != state_.planned_steps) {
    console_.warn(fmt::format("the run was to take {} and now takes {}, so the learning rate follows a new curve.",
                              plural(state_.planned_steps, "step"), planned_steps));
  }
  sizer_.manager().restore(state_.batching);
  resize(sizer_.manager().get_current_batch_size());
}

bool Trainer::take_step() {
  constexpr double kQuietSeconds = 20;
  const Stopwatch watch;
  recorder_.start_work();
  Progress& progress = state_.progress;
  last_position_ = progress.position;
  tried_ = false;
  const Batch& batch = loader_.batch_at(progress.position, sizes_, *worker_);
  const double waited = world_.waited_seconds();
  const Stopwatch making;
  const std::optional<Lesson> lesson = unless_task_fails([&] {
    return std::optional(task_.lesson({world_, *worker_, job_.data(), sizes_, batch, progress.step + 1}));
  });
  if (!lesson) return false;
  const double making_seconds = making.seconds() - (world_.waited_seconds() - waited);
  progress = {progress.step + 1, progress.position + batch.samples()};
  const double rate = length_.learning_rate(progress);
  if (!length_.finished(progress)) loader_.read_ahead(progress.position, sizes_);

  double stalled = 0;
  const size_t microbatches = lesson->batch.microbatches();
  ProgressBar bar(console_, "microbatches of this step", 0, microbatches, kQuietSeconds);
  const auto proceed = [&](double done) {
    if (done < 1) bar.reach(static_cast<size_t>(done * static_cast<double>(microbatches)));
    return !interruption_.leaves_step(watch, done);
  };
  Worker::StepResult result = worker_->train(
      lesson->batch, lesson->objective, progress.step, rate, [this, &stalled] { stalled = snapshots_.before_update(); },
      proceed);
  if (result.abandoned) {
    progress = {progress.step - 1, last_position_};
    return false;
  }
  result.compute_seconds += making_seconds;
  recorder_.end_work(progress.step, *worker_, result);
  require_finite(result.loss, "loss");
  require_finite(result.grad_norm, "gradient");
  snapshots_.approve();
  Metrics metrics = task_.metrics(world_);

  // The pools keep their pages, so what is resident now is the step's peak.
  const RankStats mine{ratio(resident_bytes(), job_.survey().ranks[world_.rank()].budget_bytes),
                       result.compute_seconds + result.optimizer_seconds, signalled_stop(), snapshots_.written()};
  gather(world_, mine, rank_stats_, {"the step's statistics"});
  if (!world_.is_root()) return true;

  StepRecord record{progress.step,          result.loss,    result.grad_norm,         rate, batch.samples(),
                    sizes_.microbatch_size, lesson->tokens, watch.seconds() - stalled};
  record.metrics = std::move(metrics);
  record.computed_tokens = lesson->batch.computed_tokens();
  for (const RankStats& stats : rank_stats_) {
    record.memory_usage = std::max(record.memory_usage, stats.memory_usage);
    record.performance += ratio(stats.busy_seconds / record.seconds, rank_stats_.size());
  }
  recorder_.history().push_back(std::move(record));
  return true;
}

void Trainer::leave_step() {
  interruption_.agree();
  snapshots_.withdraw();
  // A whole batch would take a good part of the step that was too long to wait for.
  StepSizes brief = sizes_;
  brief.batch_size = std::min(brief.batch_size, brief.microbatch_size);
  try_weights(brief);
  snapshots_.commit();
  if (save_.snapshots() && saved_step_ < state_.progress.step) snapshots_.start(current_state(), best_step());
}

bool Trainer::validation_due() const {
  return job_.validation().samples > 0 && (length_.finished(state_.progress) || watch_.due(state_.progress));
}

void Trainer::validate_step() {
  std::optional<Evaluation> result = validate();
  snapshots_.withdraw();
  if (!result) return;
  watch_.add(state_.progress.step, result->loss);
  if (History& history = recorder_.history(); !history.empty()) {
    history.back().validation_loss = result->loss;
    history.back().validation_metrics = std::move(result->metrics);
  }
  state_.validation_pending = false;
}

std::optional<Evaluation> Trainer::validate() {
  if (interruption_.happened()) return std::nullopt;
  const Stopwatch watch;
  StepSizes sizes = sizes_.validation();
  // It draws one answer for each prompt, where a step draws a group, and grows no trees.
  if (job_.validation().profile.drawn) {
    sizes.batch_size *= job_.validation().profile.examples;
    sizes.sharing.reset();
  }
  auto result = unless_task_fails([&] {
    return evaluate(world_, *worker_, task_, job_.validation(), sizes, [&] { return interruption_.ends_pass(watch); });
  });
  if (!result) return result;
  clock_.record_validation(watch.seconds());
  require_finite(result->loss, "validation loss");
  tried_ = true;
  return result;
}

Trainer::Decision Trainer::decide(const StepRecord& record) {
  DynamicBatchingManager& manager = sizer_.manager();
  const bool typical = record.batch_size == sizes_.batch_size;
  manager.update_step(record.memory_usage, record.performance, typical ? record.tokens_per_second() : 0);
  Decision decision{manager.get_current_batch_size()};
  if (decision.size != sizer_.size_in(sizes_)) {
    console_.say("{} {} -> {}: {}", sizer_.adapted(), sizer_.size_in(sizes_), decision.size,
                 manager.state().history.back().reason);
  }

  clock_.record_step(record.seconds);
  if (clock_.out_of_time()) decision.stop = StopCause::kTimeLimit;
  for (const RankStats& stats : rank_stats_) {
    if (stats.signalled != StopCause::kNone) decision.stop = stats.signalled;
  }
  if (folder_ && has_stop_file(save_.out)) decision.stop = StopCause::kStopFile;
  if (interruption_.happened()) decision.stop = interruption_.cause();

  const bool last = decision.stop != StopCause::kNone || finished();
  const bool best = save_.keep_best && best_step() == record.step;
  decision.save = (save_.snapshots() && (last || best)) || snapshots_.due(record.step);
  decision.commit = std::ranges::all_of(rank_stats_, &RankStats::written);
  return decision;
}

void Trainer::resize(size_t size) {
  if (size == sizer_.size_in(sizes_)) return;
  sizes_ = sizer_.sizes_for(size);
  worker_->reschedule(sizer_.plan_for(size).schedule);
}

void Trainer::finish(StopCause stop) {
  const bool done = finished() && !state_.validation_pending;
  const size_t last = state_.progress.step;
  try_weights();
  worker_->settle();
  snapshots_.close();
  if (watch_.out_of_patience()) {
    console_.say("The run ends at step {}: the validation loss has not improved since step {}, and --patience is {}.",
                 last, best_step(), job_.settings().validation.patience.value_or(0));
  }

  const bool due = !save_.out.empty() && (done || (!save_.snapshots() && last > 0));
  const size_t step = save_.keep_best ? watch_.best_step().value_or(last) : last;
  const bool published = due && output_.publish(*worker_, step, state_, recorder_.history(), check_);
  recorder_.finish(std::move(worker_), {done, published ? step : last, sizes_, snapshots_.stalled_seconds()},
                   current_state(), watch_, sizer_);
  snapshots_.disarm();
  if (due && folder_) output_.conclude();

  if (!done) {
    console_.say("Stopped by {} after step {}.{}", to_string(stop), last,
                 save_.snapshots() ? fmt::format(" The same command with --out {} --resume carries on.",
                                                 shell_quote(save_.out.string()))
                                   : "");
  }
  if (stop == StopCause::kFailure) {
    if (!world_.is_root()) return barrier(world_, {"the end of a failed run"});
    if (folder_) folder_->set_status(RunStatus::kFailed);
    throw Error("{}", interruption_.failure());
  }
  if (!folder_) return;
  folder_->remove_stop_file();
  // Whoever made the STOP file does not want a job script to start the run again.
  const RunStatus unfinished = stop == StopCause::kStopFile ? RunStatus::kPaused : RunStatus::kStopped;
  folder_->set_status(done ? RunStatus::kFinished : unfinished);
}

const RunState& Trainer::current_state() {
  state_.batching = sizer_.manager().state();
  state_.elapsed_seconds = earlier_seconds_ + launch_.seconds();
  return state_;
}

void Trainer::try_weights(const StepSizes& sizes) {
  if (std::exchange(tried_, true)) return;
  const Batch& batch = loader_.batch_at(last_position_, sizes, *worker_);
  require_finite(worker_->evaluate(batch, task_.objective(world_, job_.data(), batch)), "loss after the update");
}

void Trainer::require_finite(double value, std::string_view what) {
  if (std::isfinite(value)) return;
  snapshots_.end_draft();
  // Rank 0 ends the job.
  if (!world_.is_root()) return barrier(world_, {"the end of a failed run"});
  if (folder_) folder_->set_status(RunStatus::kFailed);
  throw Error("the {} is {} at step {}, so the run stops. {}", what, std::isnan(value) ? "NaN" : "infinite",
              state_.progress.step, snapshots_.reject());
}

}  // namespace stagecoach
