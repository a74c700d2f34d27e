#pragma once

#include "base/error.h"
#include "base/option.h"
#include "memory/dynamic_batching.h"
#include "model/options.h"
#include "runtime/step_record.h"
#include "snapshot/recipe.h"

namespace stagecoach {

/// That of the snapshots that this release writes.
inline constexpr int kSnapshotFormat = 3;

inline constexpr std::string_view kManifestFile = "manifest.json";

/// A snapshot that is not as it was written.
class DamagedSnapshot : public InputError {
 public:
  using InputError::InputError;
};

/// Says that a snapshot is passed over, and why.
inline std::string damage_warning(const fs::path& snapshot, std::string_view problem) {
  return fmt::format("the snapshot {} is damaged, and is not used: {}", snapshot.string(), problem);
}

/// How far a run has come.
struct Progress {
  size_t step = 0;
  /// Samples used, across epochs.
  size_t position = 0;
};

/// A run's state apart from its tensors and its steps' records.
struct RunState {
  Progress progress;
  Recipe recipe;
  /// As the run began. A resume keeps it, unless told otherwise.
  size_t microbatch_size = 0;
  /// Those of the last launch.
  Engines engines{};
  /// The run's length, which a falling learning rate follows.
  size_t planned_steps = 0;
  DynamicBatchingState batching;
  std::optional<double> initial_validation_loss;
  /// The last step's validation was under way, so a resume does it.
  bool validation_pending = false;

  // What `export` needs to merge an adapter.
  std::optional<LoraSettings> lora;
  /// Empty without LoRA, unless it has other parts that an export passes on.
  std::string base_model;
  bool from_scratch = false;
  std::uint64_t seed = 0;

  /// `--model` and its commit, if its weights came from the hub.
  std::string hub_model;
  std::string hub_commit;
  /// The format that the run began under. It goes on reading its model and data as that release did.
  int first_format = kSnapshotFormat;
  std::vector<SettingChange> changes;
  /// As `Reading::clock`.
  std::int64_t template_clock = 0;
  /// Of the launches so far.
  double elapsed_seconds = 0;
  /// For the model card: the base if it is on the hub, the data's size, and the last launch's precision.
  std::map<std::string, std::string> facts{};
  /// As if they had been typed, with the defaults filled in and whole paths. A resume takes those that it is not given.
  GivenOptions options{};
};

/// A snapshot's manifest.json. docs/snapshots.md describes the format.
struct Manifest {
  struct Entry {
    std::string file;
    std::string checksum;
  };

  RunState state;
  std::map<std::string, Entry> tensors;
  /// The checksums of the other files, by their paths in the snapshot.
  std::map<std::string, std::string> files;

  /// Lists every file in `snapshot` but the tensors' parts and the earlier steps, then writes and syncs the manifest.
  void write(const fs::path& snapshot);
  /// Throws `DamagedSnapshot` if it or a listed file fails its checksum, and an `InputError` for a later format.
  static Manifest read(const fs::path& snapshot);
};

}  // namespace stagecoach
