#include "snapshot/resume.h"

#include "base/strings.h"
#include "comm/collectives.h"
#include "snapshot/snapshot_folder.h"
#include "snapshot/snapshot_history.h"
#include "snapshot/snapshot_tensors.h"

namespace stagecoach {
namespace {

/// What some rank found wrong with the snapshot, or nothing once it is loaded.
std::string try_to_load(World& world, const fs::path& snapshot, const ResumeCheck& check, Worker& worker,
                        RunState& state) {
  constexpr Purpose kPurpose{"the loading of a snapshot"};
  const auto first_problem = [&](FunctionRef<void()> attempt) {
    std::string problem;
    try {
      attempt();
    } catch (const DamagedSnapshot& error) {
      problem = error.what();
    }
    for (const std::string& theirs : exchange_lists(world, problem, kPurpose)) {
      if (!theirs.empty()) return theirs;
    }
    return std::string();
  };

  Manifest manifest;
  std::vector<SettingChange> changes;
  std::string problem = first_problem([&] {
    manifest = Manifest::read(snapshot);
    if (world.is_root()) changes = check.compare(snapshot, manifest.state.recipe, manifest.state.progress.step);
  });
  if (!problem.empty()) return problem;
  problem = first_problem([&] {
    SnapshotTensors tensors(snapshot, manifest);
    for (Layer* layer : worker.layers()) {
      tensors.load_weights(*layer);
      tensors.load_state(*layer, worker.optimizer());
      for (Parameter& parameter : layer->parameters()) parameter.repack(worker.workspace().threads);
    }
  });
  if (!problem.empty()) return problem;
  state.progress = manifest.state.progress;
  state.planned_steps = manifest.state.planned_steps;
  state.batching = manifest.state.batching;
  state.initial_validation_loss = manifest.state.initial_validation_loss;
  state.validation_pending = manifest.state.validation_pending;
  state.changes = manifest.state.changes;
  state.elapsed_seconds = manifest.state.elapsed_seconds;
  std::ranges::move(changes, std::back_inserter(state.changes));
  return {};
}

}  // namespace

RunState newest_state(const fs::path& run) {
  for (const fs::path& snapshot : list_snapshots(run)) {
    try {
      return Manifest::read(snapshot).state;
    } catch (const DamagedSnapshot&) {
      continue;
    }
  }
  return {};
}

bool resume_snapshot(World& world, const Console& console, const fs::path& run, const ResumeCheck& check,
                     Worker& worker, RunState& state, History& history) {
  std::string names;
  for (const fs::path& path : world.is_root() ? list_snapshots(run) : std::vector<fs::path>()) {
    names += path.string() + '\0';
  }
  broadcast_list(world, names, {"the list of snapshots"});

  std::vector<fs::path> damaged;
  for (const fs::path snapshot : split(names, '\0')) {
    if (snapshot.empty()) break;
    if (const std::string problem = try_to_load(world, snapshot, check, worker, state); !problem.empty()) {
      console.warn(damage_warning(snapshot, problem));
      damaged.push_back(snapshot);
      continue;
    }
    if (world.is_root()) {
      history = read_snapshot_history(snapshot);
      if (history.size() < state.progress.step) {
        console.warn(
            fmt::format("the records of {} are damaged in {}, so the reports lack them. The weights are whole.",
                        plural(state.progress.step - history.size(), "step"), snapshot.string()));
      }
      std::ranges::for_each(damaged, set_aside);
    }
    console.say("Resuming after step {}, from {}", state.progress.step, snapshot.string());
    for (const SettingChange& change : state.changes) {
      console.say("{} changes from {} to {} after step {}", change.option, change.from, change.to, change.step);
    }
    return true;
  }
  if (damaged.empty()) {
    console.say("There is no snapshot in {} to resume from, so the run starts at step 1.", run.string());
    return false;
  }
  throw InputError(
      "--resume: no snapshot in {} is whole. Restore one from a backup, or start afresh with another --out.",
      run.string());
}

std::string load_snapshot(World& world, const fs::path& run, size_t step, ResumeCheck check, Worker& worker) {
  // The step may be from before a change.
  check.change_optimizer = true;
  RunState unused;
  return try_to_load(world, snapshot_path(run, step), check, worker, unused);
}

}  // namespace stagecoach
