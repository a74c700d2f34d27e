#include "train/trainer.h"

#include <cmath>

#include "base/hash.h"
#include "base/machine.h"
#include "base/signals.h"
#include "comm/collectives.h"
#include "report/step_lines.h"
#include "train/evaluation.h"
#include "train/reference.h"
#include "train/reporting/collect.h"
#include "train/reporting/report_files.h"
#include "train/reporting/start_text.h"
#include "train/saving/export.h"
#include "train/saving/model_card.h"
#include "train/saving/recipe.h"
#include "train/saving/snapshot_folder.h"
#include "train/setup/agreement.h"

namespace stagecoach {
namespace {

/// The quick checks, before anything is downloaded or tokenized. It names the run's folder if the user did not.
std::optional<RunFolder> check_first(World& world, Settings& settings) {
  world.set_timeout(settings.hosts.timeout_seconds);
  require_same_options(world, settings);
  check_combination(settings);
  if (settings.out.empty() && !settings.no_save) {
    std::string name = new_run_folder();
    broadcast_list(world, name, {"the run's folder"});
    settings.out = name;
  }
  if (!world.is_root()) return std::nullopt;
  check_report_paths(settings);
  return settings.out.empty() ? std::nullopt : std::optional<RunFolder>(settings);
}

}  // namespace

Trainer::Trainer(World& world, Settings settings, Stopwatch launch)
    : world_(world),
      console_(world.is_root()),
      folder_(check_first(world, settings)),
      job_(world, console_, with_saved_start(world, settings), Job::Kind::kTraining),
      length_(settings, learning_rate(settings, job_.source(), job_.data().profile.preferences), job_.data().samples,
              job_.request().sizes.batch_size),
      sizer_(job_.settings(), job_.model(), job_.request(), job_.plan()),
      description_(describe_export(job_.source(), job_.data().dataset.get())),
      clock_(launch, settings.time_limit_seconds),
      loader_(world, job_.data(), settings.shuffle, settings.seed),
      trace_(world, !settings.trace.empty()),
      keeper_(world.is_root() && settings.snapshots() ? settings.out : fs::path(), settings.keep),
      watch_(settings, job_.data(), job_.validation(), length_.total_steps({}, job_.request().sizes.batch_size),
             job_.request().sizes.batch_size),
      launch_(launch),
      sizes_(job_.request().sizes) {
  if (world.is_root()) check_report_paths(settings, job_.source());
  if (folder_) folder_->claim();
  if (folder_ && job_.settings().first_format < 3) folder_->adopt_models();
  if (folder_ && !folder_->locked()) {
    console_.warn(fmt::format("the file system of {} has no locks, so nothing keeps a second job out of it.",
                              settings.out.string()));
  }
  if (settings.snapshots()) require_shared_folder(world, settings.out);
  if (world.is_root()) announce(console_, job_, length_);
  worker_ = std::make_unique<Worker>(world, job_.source(), job_.model(), job_.plan(), job_.survey().ranks[world.rank()],
                                     job_.settings());
}

void Trainer::run() {
  world_.guard([&] {
    begin();
    StepLines lines(console_);
    Decision verdict;
    while (!finished()) {
      StepRecord record = take_step();
      if (world_.is_root()) history_.push_back(record);
      if (validation_due()) {
        state_.validation_pending = true;
        offer_state();
        record.validation_loss = validate_step();
      }
      if (world_.is_root()) {
        if (folder_) folder_->add_metrics(record);
        if (tensorboard_) tensorboard_->add(record);
        lines.add(record, length_.total_steps(state_.progress, sizes_.batch_size));
        verdict = judge(record);
      }
      broadcast(world_, verdict, {"the next step's sizes"});
      resize(verdict.size);
      if (verdict.commit || verdict.save) commit_draft();
      // Otherwise the next step tries them.
      if (verdict.save && (finished() || verdict.stop != StopCause::kNone)) try_weights();
      if (verdict.save) start_saving();
      if (finished() || verdict.stop != StopCause::kNone) break;
      offer_state();
    }
    finish(verdict.stop);
  });
}

void Trainer::begin() {
  const Settings& settings = job_.settings();
  const std::uint64_t weights_hash = settings.out.empty() ? 0 : worker_->weights_hash(false);
  if (world_.is_root() && !settings.out.empty()) state_ = initial_state(job_, length_, weights_hash);
  if (folder_ && settings.lora_rank) base_ = AdapterBase::of(job_.source());
  if (job_.data().profile.preferences) measure_references();
  const size_t planned_steps = length_.total_steps({}, sizes_.batch_size);
  const bool fresh = !settings.resume || !resume_snapshot(world_, console_, settings, *worker_, state_, history_);
  if (!fresh) {
    keeper_.reach_snapshot();
    carry_on(planned_steps);
  } else if (job_.validation().samples > 0) {
    state_.initial_validation_loss = validate();
    console_.say("validation loss {:.4f} before training", *state_.initial_validation_loss);
  }
  state_.planned_steps = planned_steps;
  earlier_seconds_ = state_.elapsed_seconds;
  for (const auto& [step, loss] : validation_losses(state_.initial_validation_loss, history_)) watch_.add(step, loss);
  broadcast(world_, watch_, {"the validations so far"});
  if (std::exchange(state_.validation_pending, false) && validation_due()) validate_step();
  if (settings.keep_best) keeper_.protect(watch_.best_step().value_or(0));
  if (folder_) defer_signals([run = settings.out] { set_run_status(run, RunStatus::kStopped); });
  if (folder_) folder_->begin(history_);
  rescue_ = std::make_unique<Rescue>(world_, settings, folder_ ? &*folder_ : nullptr, *worker_, description_, history_);
  if (world_.is_root() && !settings.tensorboard.empty()) {
    // A resume replaces its run's file, and no other.
    const std::string run =
        settings.out.empty() ? fmt::format("{}", steady_seconds()) : resolved(settings.out).string();
    tensorboard_.emplace(settings.tensorboard, "stagecoach-" + to_hex(hash_text(run)), state_.initial_validation_loss,
                         history_);
  }
  size_t state_bytes = 0;
  for (const RankMemory& memory : job_.plan().memory) state_bytes += memory.weights + memory.optimizer;
  clock_.expect_save_of(folder_ ? state_bytes : 0);
  // The starting weights are the best so far.
  if (settings.keep_best && fresh) start_saving();
}

void Trainer::measure_references() {
  const Settings& settings = job_.settings();
  // A run that is refused must not replace the cache.
  if (world_.is_root() && settings.resume) require_resumable(settings, state_);
  const std::string key = reference_key(job_, state_, worker_->weights_hash(true));
  const auto measure = [&](SharedData& data, ReferenceRequest request, std::string_view name) {
    if (data.dataset && settings.snapshots()) {
      request.cache = settings.out / "snapshots" / name;
      make_folder(folder_of(request.cache));
      request.key = to_hex(data.dataset->fingerprint()) + key;
    }
    measure_reference(world_, console_, *worker_, data, sizes_, request);
  };
  const size_t samples = job_.data().samples;
  const bool bounded = settings.steps && settings.dynamic_batching != DynamicBatching::kGlobal;
  const size_t needed = bounded ? std::min(samples, settings.steps.value_or(0) * sizes_.batch_size) : samples;
  measure(job_.data(), {settings.shuffle, settings.seed, needed}, "training.reference");
  measure(job_.validation(), {.count = job_.validation().samples}, "validation.reference");
}

void Trainer::carry_on(size_t planned_steps) {
  const Settings& settings = job_.settings();
  const std::string_view flag = settings.steps ? "--steps" : "--epochs";
  if (length_.overrun(state_.progress)) {
    throw InputError("--resume: the run has already taken {}, which is past its end. Raise {}.",
                     plural(state_.progress.step, "step"), flag);
  }
  if (const auto best = settings.keep_best && folder_ ? step_in_card(settings.out / "model") : std::nullopt;
      best > planned_steps) {
    throw InputError("--resume: the run's model is the best of {}, which is past its end. Raise {}.",
                     plural(best.value_or(0), "step"), flag);
  }
  if (length_.finished(state_.progress)) {
    console_.say("The run has already finished. To train further, raise {}.", flag);
  }
  if (settings.decay != Decay::kConstant && planned_steps != state_.planned_steps) {
    console_.warn(fmt::format("the run was to take {} and now takes {}, so the learning rate follows a new curve.",
                              plural(state_.planned_steps, "step"), planned_steps));
  }
  sizer_.manager().restore(state_.batching);
  resize(sizer_.manager().get_current_batch_size());
}

StepRecord Trainer::take_step() {
  const Stopwatch watch;
  const double waited = world_.waited_seconds();
  const size_t sent = world_.sent_bytes();
  Progress& progress = state_.progress;
  last_position_ = progress.position;
  tried_ = false;
  const Batch& batch = loader_.batch_at(progress.position, sizes_, *worker_);
  progress = {progress.step + 1, progress.position + batch.samples()};
  const double rate = length_.learning_rate(progress);
  if (!length_.finished(progress)) loader_.read_ahead(progress.position, sizes_);
  double stalled = 0;
  const Worker::StepResult result = worker_->train(batch, progress.step, rate, [this, &stalled] {
    const Stopwatch stall;
    if (saving_.draft) saving_.draft->await_copy();
    rescue_->withdraw();
    stalled = stall.seconds();
  });
  saving_.stalled_seconds += stalled;
  trace_.add_step(progress.step, worker_->executor().spans(), result.optimizer_seconds);
  require_finite(result.loss, "loss");
  require_finite(result.grad_norm, "gradient");
  saving_.approved = true;
  keeper_.approve();

  // The pools keep their pages, so what is resident now is the step's peak.
  const RankStats mine{ratio(resident_bytes(), job_.survey().ranks[world_.rank()].budget_bytes),
                       result.compute_seconds + result.optimizer_seconds, signalled_stop(),
                       saving_.draft && saving_.draft->written()};
  gather(world_, mine, rank_stats_, {"the step's statistics"});
  figures_.compute_seconds += result.compute_seconds;
  figures_.optimizer_seconds += result.optimizer_seconds;
  figures_.wait_seconds += world_.waited_seconds() - waited;
  figures_.sum_wait_seconds += result.sum_wait_seconds;
  figures_.gather_wait_seconds += result.gather_wait_seconds;
  figures_.sum_messages = result.sum_messages;
  figures_.sent_bytes += world_.sent_bytes() - sent;

  StepRecord record{progress.step,          result.loss,         result.grad_norm,         rate, batch.samples(),
                    sizes_.microbatch_size, batch.tokens.size(), watch.seconds() - stalled};
  record.rewards = result.rewards;
  for (const RankStats& vitals : rank_stats_) {
    record.memory_usage = std::max(record.memory_usage, vitals.memory_usage);
    record.performance += ratio(vitals.busy_seconds / record.seconds, rank_stats_.size());
  }
  return record;
}

void Trainer::try_weights() {
  if (std::exchange(tried_, true)) return;
  require_finite(worker_->evaluate(loader_.batch_at(last_position_, sizes_, *worker_)), "loss after the update");
}

void Trainer::require_finite(double value, std::string_view what) {
  if (std::isfinite(value)) return;
  if (saving_.draft && !saving_.approved) std::exchange(saving_.draft, nullptr)->abandon();
  commit_draft();
  // Rank 0 ends the job.
  if (!world_.is_root()) return barrier(world_, {"the end of a failed run"});
  if (folder_) folder_->set_status(RunStatus::kFailed);
  throw Error("the {} is {} at step {}, so the run stops. {}", what, std::isnan(value) ? "NaN" : "infinite",
              state_.progress.step, keeper_.reject());
}

Trainer::Decision Trainer::judge(const StepRecord& record) {
  const Settings& settings = job_.settings();
  DynamicBatchingManager& manager = sizer_.manager();
  const bool typical = record.batch_size == sizes_.batch_size;
  manager.update_step(record.memory_usage, record.performance, typical ? record.tokens_per_second() : 0);
  clock_.record_step(record.seconds);

  Decision verdict{manager.get_current_batch_size()};
  if (verdict.size != sizer_.size_in(sizes_)) {
    console_.say("{} {} -> {}: {}", sizer_.adapted(), sizer_.size_in(sizes_), verdict.size,
                 manager.state().history.back().reason);
  }
  if (clock_.out_of_time()) verdict.stop = StopCause::kTimeLimit;
  for (const RankStats& vitals : rank_stats_) {
    if (vitals.signalled != StopCause::kNone) verdict.stop = vitals.signalled;
  }
  if (folder_ && folder_->has_stop_file()) verdict.stop = StopCause::kStopFile;
  verdict.save =
      settings.snapshots() &&
      (verdict.stop != StopCause::kNone || finished() || (settings.keep_best && watch_.best_step() == record.step) ||
       (settings.save_every ? record.step % *settings.save_every == 0 : !saving_.draft && clock_.snapshot_due()));
  verdict.commit = std::ranges::all_of(rank_stats_, &RankStats::written);
  return verdict;
}

bool Trainer::validation_due() const {
  return job_.validation().samples > 0 && (length_.finished(state_.progress) || watch_.due(state_.progress));
}

double Trainer::validate_step() {
  const double loss = validate();
  if (rescue_) rescue_->withdraw();
  watch_.add(state_.progress.step, loss);
  if (!history_.empty()) history_.back().validation_loss = loss;
  state_.validation_pending = false;
  return loss;
}

void Trainer::offer_state() {
  // A snapshot of the best step must get its name before any later one.
  const bool best_pending = job_.settings().keep_best && saving_.draft && saving_.draft->step() < state_.progress.step;
  rescue_->offer(best_pending ? std::nullopt : std::optional(current_state()));
}

double Trainer::validate() {
  const Stopwatch watch;
  const double loss = evaluate(world_, *worker_, job_.validation(), sizes_).loss;
  clock_.record_validation(watch.seconds());
  require_finite(loss, "validation loss");
  tried_ = true;
  return loss;
}

void Trainer::resize(size_t size) {
  if (size == sizer_.size_in(sizes_)) return;
  sizes_ = sizer_.sizes_for(size);
  worker_->reschedule(sizer_.plan_for(size).schedule);
}

const RunState& Trainer::current_state() {
  state_.batching = sizer_.manager().state();
  state_.elapsed_seconds = earlier_seconds_ + launch_.seconds();
  return state_;
}

void Trainer::start_saving() {
  const Stopwatch watch;
  keeper_.settle();
  saving_ = {
      std::make_unique<SnapshotDraft>(world_, job_.settings().out, *worker_, description_, current_state(), history_),
      watch_.best_step().value_or(0), watch.seconds()};
}

void Trainer::commit_draft() {
  const std::unique_ptr<SnapshotDraft> draft = std::move(saving_.draft);
  if (!draft) return;
  const Stopwatch watch;
  const double writing = draft->commit();
  if (job_.settings().keep_best) keeper_.protect(saving_.best_step);
  keeper_.reach_snapshot();
  keeper_.approve();
  const double stalled = saving_.stalled_seconds + watch.seconds();
  figures_.snapshot_seconds += stalled;
  const double whole = std::max(writing, stalled);
  clock_.record_save(whole);
  console_.say("saved a snapshot of step {} in {}; training stood still for {}", draft->step(), format_duration(whole),
               format_duration(stalled));
}

std::string Trainer::return_to_best(size_t best) {
  const Settings& settings = job_.settings();
  const size_t last = state_.progress.step;
  if (best == last) return "";
  if (best == 0) {
    console_.warn("no validation was better than the one before training, so --keep-best saves the starting weights.");
    worker_->reload(job_.source(), settings.seed);
    return "";
  }
  std::string problem = load_snapshot(world_, settings.out, best, *worker_, state_);
  if (problem.empty()) return "";
  // The reports then give the hash of some step's weights.
  if (const std::string also = load_snapshot(world_, settings.out, last, *worker_, state_); !also.empty()) {
    throw Error("{}", also);
  }
  return problem;
}

void Trainer::answer_for_lost_best(size_t best, std::string_view problem) const {
  const fs::path& run = job_.settings().out;
  if (step_in_card(run / "model") == best) {
    return console_.warn(
        fmt::format("the snapshot of step {}, the best, is lost ({}). {} has its weights, and stays as it is.", best,
                    problem, (run / "model").string()));
  }
  if (folder_) folder_->set_status(RunStatus::kFailed);
  throw Error("no model is written: {}", lost_best_message(run, best, problem));
}

void Trainer::say_where_saved() const {
  const Settings& settings = job_.settings();
  console_.say("The model is in {}", (settings.out / "model").string());
  if (settings.lora_rank) console_.say("The adapter alone is in {}", (settings.out / "adapter").string());
  const std::optional<WeightFiles>& base = job_.source().weights;
  if (!base || base->matrix_dtype() == Dtype::kF32 || settings.given.contains("save-dtype")) return;
  console_.say("The model is float32, and so twice the size of its base. --save-dtype bf16 halves it{}.",
               settings.snapshots() ? ", also now, with --resume" : "");
}

void Trainer::finish(StopCause stop) {
  const Settings& settings = job_.settings();
  const bool finished = this->finished();
  try_weights();
  commit_draft();
  rescue_->close();
  keeper_.approve();
  keeper_.settle();
  if (watch_.out_of_patience()) {
    console_.say("The run ends at step {}: the validation loss has not improved since step {}, and --patience is {}.",
                 state_.progress.step, watch_.best_step().value_or(0), settings.patience.value_or(0));
  }
  const bool due = !settings.out.empty() && (finished || !settings.snapshots());
  const size_t last = state_.progress.step;
  const size_t step = due && settings.keep_best ? watch_.best_step().value_or(last) : last;
  const std::string lost = return_to_best(step);
  const bool exported = due && lost.empty();
  if (exported) {
    export_trained(world_, console_, settings, *worker_, description_, base_,
                   [&](bool adapter) { return model_card(state_, history_, step, adapter); });
  }
  publish_report(exported ? step : last);
  rescue_.reset();
  if (folder_ && !lost.empty()) answer_for_lost_best(step, lost);
  if (exported && settings.keep_best) console_.say("The saved weights are those of step {}.", step);
  if (exported) say_where_saved();
  if (!finished) {
    const std::string out = settings.given.contains("out") ? "" : "--out " + settings.out.string() + " ";
    console_.say("Stopped by {} after step {}.{}", to_string(stop), state_.progress.step,
                 settings.snapshots() ? fmt::format(" The same command with {}--resume carries on.", out) : "");
  }
  if (!folder_) return;
  folder_->remove_stop_file();
  // Whoever made the STOP file does not want a job script to start the run again.
  const RunStatus unfinished = stop == StopCause::kStopFile ? RunStatus::kPaused : RunStatus::kStopped;
  folder_->set_status(finished ? RunStatus::kFinished : unfinished);
}

void Trainer::publish_report(size_t weights_step) {
  const Settings& settings = job_.settings();
  Report report =
      collect_report(world_, job_, sizer_.plan_for(sizer_.size_in(sizes_)), *worker_, figures_, trace_.last_step());
  // Writing the reports then cannot raise the peak that they give.
  worker_.reset();
  if (!settings.trace.empty()) trace_.write(console_, settings.trace, report.ranks);
  if (!world_.is_root()) return;
  report.finished = finished();
  report.best_step = watch_.best_step();
  report.kept_best = settings.keep_best && report.best_step == weights_step;
  report.out_of_patience = watch_.out_of_patience();
  report.elapsed_seconds = earlier_seconds_ + launch_.seconds();
  report.steps = std::move(history_);
  report.initial_validation_loss = state_.initial_validation_loss;
  report.changes = state_.changes;
  report.adapted = sizer_.adapted();
  report.largest_microbatch = sizer_.largest_microbatch(sizes_);
  report.batching = sizer_.manager().generate_report();
  console_.say("{}", report_text(report));
  write_report_files(settings, report);
}

}  // namespace stagecoach
