#pragma once

#include <array>

#include "comm/world.h"
#include "formats/model_settings.h"
#include "runtime/step_record.h"
#include "snapshot/recipe.h"
#include "snapshot/save_settings.h"

namespace stagecoach {

/// What the file `status` tells a job script. Only a run that is `kStopped` wants to be queued again.
enum class RunStatus : std::uint8_t { kRunning, kStopped, kPaused, kFinished, kFailed };

void set_run_status(const fs::path& run, RunStatus status);

/// The word in that file, or nothing before the run's first step.
std::string read_run_status(const fs::path& run);
bool has_stop_file(const fs::path& run);

/// What a launch says of itself to `stagecoach status`. It is kept in the lock file.
struct RunOutline {
  std::string model;
  size_t planned_steps = 0;
  /// Without the hashes.
  Recipe settings{};
};
/// Nothing if no launch has written one.
std::optional<RunOutline> read_run_outline(const fs::path& run);
/// Whether a job has the folder. Nothing on a file system without locks.
std::optional<bool> is_run_alive(const fs::path& run);
bool is_run_folder(const fs::path& folder);

/// The `--out` folder, as rank 0 holds it for one launch.
class RunFolder {
 public:
  /// What a run writes there.
  static constexpr std::array<std::string_view, 5> kOutputNames{"model", "adapter", "snapshots", "status",
                                                                "metrics.jsonl"};

  /// Changes nothing but for taking the lock of an existing run. Throws an `InputError` if the folder cannot
  /// be written, if another job has it, or if using it would overwrite something.
  RunFolder(const SaveSettings& settings, const ModelSettings& model);

  /// Makes and locks the folder, once the job is known to be sound, and clears what a killed job left in it.
  void claim();
  /// Marks the run as running, and makes metrics.jsonl hold exactly `history`.
  void begin(const History& history, const RunOutline& outline);
  void add_metrics(const StepRecord& record);
  void set_status(RunStatus status) const { set_run_status(folder_, status); }

  /// False on a file system without locks.
  bool locked() const { return lock_ && lock_->locked(); }

  /// So that the next launch carries on.
  void remove_stop_file() const;

 private:
  void lock();
  void refuse_to_overwrite() const;
  void remove_leftovers() const;

  fs::path folder_;
  bool resume_;
  std::optional<File> lock_;
  std::optional<File> metrics_;
};

/// A name under runs/ for a run without `--out`: the local time, and a random suffix for runs that start together.
fs::path new_run_folder();

/// Throws an `InputError` on a rank that does not see in `folder` what rank 0 writes there.
void require_shared_folder(World& world, const fs::path& folder);

}  // namespace stagecoach
