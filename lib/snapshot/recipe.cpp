#include "snapshot/recipe.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/strings.h"

namespace stagecoach {
namespace {

constexpr std::string_view kHashed = "xxh3:";

}  // namespace

std::string recipe_hash(std::uint64_t hash) { return std::string(kHashed) + to_hex(hash); }

bool is_recipe_hash(std::string_view value) { return value.starts_with(kHashed); }

std::string describe_change(const std::string& flag, const std::string& then, const std::string& now) {
  const bool hashed = is_recipe_hash(then) || is_recipe_hash(now);
  return hashed ? flag + " changed" : fmt::format("{} was {} and is now {}", flag, then, now);
}

std::vector<SettingChange> ResumeCheck::compare(const fs::path& snapshot, const Recipe& saved, size_t step) const {
  std::vector<SettingChange> accepted;
  std::vector<std::string> refused;
  bool only_optimizer = true;
  for (const auto& [key, then] : saved) {
    const auto found = recipe.find(key);
    if (found == recipe.end() || found->second == then || free_flags.contains(key)) continue;
    if (equivalents.contains(key) && equivalents.at(key) == then) continue;
    const bool of_optimizer = optimizer_flags.contains(key);
    if (of_optimizer && change_optimizer) {
      accepted.push_back({step, key, then, found->second});
      continue;
    }
    only_optimizer = only_optimizer && of_optimizer;
    refused.push_back(describe_change(key, then, found->second));
  }
  if (refused.empty()) return accepted;
  throw InputError("--resume: {} is of another run: {}. Put that back, {}or start a new run with another --out.",
                   snapshot.string(), join(refused, "; "),
                   only_optimizer ? "add --change-optimizer to go on with the change, " : "");
}

}  // namespace stagecoach
