#pragma once

#include "base/error.h"
#include "memory/dynamic_batching.h"
#include "report/step_record.h"
#include "train/settings.h"
#include "train/training_length.h"

namespace stagecoach {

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

/// A run's state apart from its tensors and its steps' records.
struct RunState {
  Progress progress;
  /// What must not change between launches, by the flag that sets it.
  std::map<std::string, std::string> recipe;
  /// As the run began. A resume keeps it, unless told otherwise.
  size_t microbatch_size = 0;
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

  // These are not stored.
  /// The format that this state was read from.
  int format = kSnapshotFormat;
  /// The recipe's hashes of data as formats 1 and 2 took them, from samples. Only a run that began then has them.
  std::map<std::string, std::string> sampled_hashes{};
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
