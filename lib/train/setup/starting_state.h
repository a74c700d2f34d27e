#pragma once

#include "train/setup/job.h"

namespace stagecoach {

// What a run records of its job, and what a resume takes back.

/// The resolved value of every option that alters the mathematics, the task's own included, but for those of files.
/// Only for rank 0.
Recipe recorded_settings(const Job& job);

/// The state of a job before its first step. Only rank 0 of a run that saves gets the recipe and the facts.
/// `weights_hash` is of the model's own weights, as loaded.
RunState starting_state(const Job& job, std::uint64_t weights_hash);

/// Asks a snapshot for the recipe of `state`.
ResumeCheck resume_check(const Job& job, const RunState& state);

/// As `Preparation::cache_key`. `adapter_hash` is of the starting adapter's weights.
std::string starting_model_key(const Job& job, const ResumeCheck& check, std::uint64_t adapter_hash);

/// `settings`, with what a resume keeps of the run's start: its microbatch size unless one is given, its model's
/// commit, and how its files were read.
Settings with_saved_start(World& world, Settings settings);

}  // namespace stagecoach
