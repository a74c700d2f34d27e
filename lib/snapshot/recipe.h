#pragma once

#include <map>
#include <set>

#include "runtime/step_record.h"

namespace stagecoach {

/// Everything that alters a run's mathematics, as resolved values, by the flag that sets each.
using Recipe = std::map<std::string, std::string>;

/// The keys that no one flag sets: the starting model's hashes, and `Task::method`.
inline constexpr const char* kConfigKey = "--model's config";
inline constexpr const char* kWeightsKey = "--model's weights";
inline constexpr const char* kMethodKey = "the training";

/// The value of an option that is off.
inline constexpr const char* kNotGiven = "not given";

/// A hash, as a recipe holds it.
std::string recipe_hash(std::uint64_t hash);
bool is_recipe_hash(std::string_view value);

/// "--lr was 0.1 and is now 0.2", or for a hash only that it changed.
std::string describe_change(const std::string& flag, const std::string& then, const std::string& now);

/// What a launch asks of the recipe in a snapshot.
struct ResumeCheck {
  Recipe recipe;
  /// The flags that `--change-optimizer` lets change, and whether it was given.
  std::set<std::string> optimizer_flags;
  bool change_optimizer = false;
  /// Other values that mean the same as this launch's.
  Recipe equivalents{};
  /// The flags that change only the rounding, which a launch may.
  std::set<std::string> free_flags{};

  /// Returns the changes that are allowed, after `step`. Throws an `InputError` that names each of the others.
  std::vector<SettingChange> compare(const fs::path& snapshot, const Recipe& saved, size_t step) const;
};

}  // namespace stagecoach
