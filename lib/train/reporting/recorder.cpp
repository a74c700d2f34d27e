#include "train/reporting/recorder.h"
#include "base/hash.h"
#include "report/report_files.h"
#include "train/reporting/collect.h"
#include "train/setup/starting_state.h"

#include <limits>

namespace stagecoach {

Recorder::Recorder(World& world, const Job& job, RunFolder* folder)
    : world_(world),
      console_(world.is_root()),
      job_(job),
      folder_(folder),
      lines_(console_),
      trace_(world, !job.settings().reports.trace.empty()) {}

void Recorder::begin(const RunState& state) {
  lines_ = StepLines(console_);
  if (folder_) folder_->begin(history_, {job_.settings().model.name, state.planned_steps, recorded_settings(job_)});
  const fs::path& events = job_.settings().reports.tensorboard;
  if (!world_.is_root() || events.empty()) return;
  // A resume replaces its run's file, and no other.
  const std::string run = folder_ ? resolved(job_.settings().save.out).string() : fmt::format("{}", steady_seconds());
  tensorboard_.emplace(events, "stagecoach-" + to_hex(hash_text(run)), state.initial_validation_loss, history_);
}

void Recorder::start_work() {
  waited_seconds_ = world_.waited_seconds();
  sent_bytes_ = world_.sent_bytes();
}

void Recorder::end_work(size_t step, const Worker& worker, const Worker::StepResult& result) {
  trace_.add_step(step, worker.executor().spans(), result.optimizer_seconds);
  figures_.compute_seconds += result.compute_seconds;
  figures_.optimizer_seconds += result.optimizer_seconds;
  figures_.wait_seconds += world_.waited_seconds() - waited_seconds_;
  figures_.sum_wait_seconds += result.sum_wait_seconds;
  figures_.gather_wait_seconds += result.gather_wait_seconds;
  figures_.sum_messages = result.sum_messages;
  figures_.sent_bytes += world_.sent_bytes() - sent_bytes_;
}

void Recorder::publish_step(const RunState& state, size_t total_steps) {
  if (folder_) folder_->add_metrics(history_.back());
  if (tensorboard_) tensorboard_->add(history_.back());
  lines_.add(history_.back(), total_steps);
  update_page(state, total_steps);
}

void Recorder::update_page(const RunState& state, size_t total_steps) {
  const fs::path& page = job_.settings().reports.html;
  const double start = steady_seconds();
  if (page.empty() || start < page_due_ ||
      (is_there(page) && (!fs::is_regular_file(page) || File::standard_stream(page)))) {
    return;
  }
  Report report = outline_report(job_);
  report.running_to = total_steps;
  report.elapsed_seconds = state.elapsed_seconds;
  report.initial_validation_loss = state.initial_validation_loss;
  report.steps.swap(history_);
  try {
    write_report_files({.json = {}, .html = page, .trace = {}, .tensorboard = {}}, report);
    // It takes a hundredth of the time at most.
    page_due_ = start + std::max(kPageRefreshSeconds, 100 * (steady_seconds() - start));
  } catch (const Error& error) {
    console_.warn(fmt::format("--html is not updated until the run ends: {}", error.what()));
    page_due_ = std::numeric_limits<double>::infinity();
  }
  report.steps.swap(history_);
}

void Recorder::finish(std::unique_ptr<Worker> worker, const Ending& ending, const RunState& state,
                      const ValidationWatch& watch, BatchSizer& sizer) {
  const ReportPaths& paths = job_.settings().reports;
  figures_.snapshot_seconds = ending.snapshot_seconds;
  Report report =
      collect_report(world_, job_, sizer.plan_for(sizer.size_in(ending.sizes)), *worker, figures_, trace_.last_step());
  worker.reset();
  if (!paths.trace.empty()) trace_.write(console_, paths.trace, report.ranks);
  if (!world_.is_root()) return;

  report.finished = ending.finished;
  report.best_step = watch.best_step();
  report.kept_best = job_.settings().save.keep_best && report.best_step == ending.weights_step;
  report.out_of_patience = watch.out_of_patience();
  report.elapsed_seconds = state.elapsed_seconds;
  report.steps = std::move(history_);
  report.initial_validation_loss = state.initial_validation_loss;
  report.changes = state.changes;
  report.adapted = sizer.adapted();
  report.largest_microbatch = sizer.largest_microbatch(ending.sizes);
  report.batching = sizer.manager().generate_report();
  console_.say("{}", report_text(report));
  write_report_files(paths, report);
}

}  // namespace stagecoach
