#include "snapshot/snapshotter.h"
#include "base/console.h"

namespace stagecoach {

Snapshotter::Snapshotter(World& world, const SaveSettings& settings, const Worker& worker,
                         const ModelDescription& description, const History& history, Timekeeper& clock)
    : world_(world),
      settings_(settings),
      worker_(worker),
      description_(description),
      history_(history),
      clock_(clock),
      keeper_(world.is_root() && settings.snapshots() ? settings.out : fs::path(), settings.keep) {}

void Snapshotter::arm(const RunFolder* folder, size_t best_step) {
  if (settings_.keep_best) keeper_.protect(best_step);
  rescue_ = std::make_unique<Rescue>(world_, settings_, folder, worker_, description_, history_);
}

bool Snapshotter::due(size_t step) const {
  if (!settings_.snapshots()) return false;
  return settings_.every ? step % *settings_.every == 0 : !pending_.draft && clock_.snapshot_due();
}

void Snapshotter::start(const RunState& state, size_t best_step) {
  const Stopwatch watch;
  keeper_.settle();
  pending_ = {std::make_unique<SnapshotDraft>(world_, settings_.out, worker_, description_, state, history_), best_step,
              watch.seconds()};
}

void Snapshotter::commit() {
  const std::unique_ptr<SnapshotDraft> draft = std::move(pending_.draft);
  if (!draft) return;
  const Stopwatch watch;
  const double writing = draft->commit();
  if (settings_.keep_best) keeper_.protect(pending_.best_step);
  keeper_.reach_snapshot();
  keeper_.approve();

  const double stalled = pending_.stalled_seconds + watch.seconds();
  stalled_seconds_ += stalled;
  const double whole = std::max(writing, stalled);
  clock_.record_save(whole);
  Console(world_.is_root())
      .say("saved a snapshot of step {} in {}; training stood still for {}", draft->step(), format_duration(whole),
           format_duration(stalled));
}

void Snapshotter::offer(const RunState& state) {
  // A snapshot of the best step must get its name before any later one.
  const bool best_pending = settings_.keep_best && pending_.draft && pending_.draft->step() < state.progress.step;
  rescue_->offer(best_pending ? std::nullopt : std::optional(state));
}

void Snapshotter::withdraw() {
  if (rescue_) rescue_->withdraw();
}

double Snapshotter::before_update() {
  const Stopwatch watch;
  if (pending_.draft) pending_.draft->await_copy();
  withdraw();
  const double seconds = watch.seconds();
  pending_.stalled_seconds += seconds;
  return seconds;
}

void Snapshotter::approve() {
  pending_.approved = true;
  keeper_.approve();
}

void Snapshotter::end_draft() {
  if (pending_.draft && !pending_.approved) std::exchange(pending_.draft, nullptr)->abandon();
  commit();
}

void Snapshotter::close() {
  commit();
  rescue_->close();
  keeper_.approve();
  keeper_.settle();
}

}  // namespace stagecoach
