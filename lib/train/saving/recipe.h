#pragma once

#include "train/saving/manifest.h"
#include "train/setup/job.h"

namespace stagecoach {

/// The keys of the starting model's hashes in a recipe.
inline constexpr const char* kConfigKey = "--model's config";
inline constexpr const char* kWeightsKey = "--model's weights";

/// A hash, as a recipe holds it.
std::string recipe_hash(std::uint64_t hash);

/// "--lr was 0.1 and is now 0.2", or for a hash only that it changed.
std::string describe_change(const std::string& flag, const std::string& then, const std::string& now);

/// The state of a job before its first step. Its recipe holds everything that alters the mathematics.
/// Only for rank 0. `weights_hash` is of the model's own weights, as loaded.
RunState initial_state(const Job& job, const TrainingLength& length, std::uint64_t weights_hash);

/// Describes all that the starting model's log-probabilities depend on, to the bit, but for the data. `adapter_hash` is
/// of the starting adapter's weights.
std::string reference_key(const Job& job, const RunState& state, std::uint64_t adapter_hash);

/// Throws an `InputError` that names each difference between a snapshot's recipe and this launch's. With
/// `change_optimizer`, it returns the differences in the optimizer's settings instead.
std::vector<SettingChange> require_same_recipe(const fs::path& snapshot, const RunState& saved, const RunState& now,
                                               bool change_optimizer = false);

}  // namespace stagecoach
