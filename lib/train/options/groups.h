#pragma once

#include <fmt/core.h>
#include <optional>
#include <string>

#include "train/options.h"

namespace stagecoach {

// The groups of the table of options, and what they are written with.
namespace option_table {

inline constexpr size_t kMostSequences = 1 << 20;

inline constexpr OptionRules kOwnPath{.across_ranks = AcrossRanks::kOwnPath};
inline constexpr OptionRules kOwnValue{.across_ranks = AcrossRanks::kOwnValue};
inline constexpr OptionRules kRequiredPath{.required = true, .across_ranks = AcrossRanks::kOwnPath};

using enum OnResume;
using JobOf = const Job&;

template <typename Value>
std::string spelt(const Value& value) {
  return fmt::format("{}", value);
}

template <typename Value>
std::string spelt(const std::optional<Value>& value) {
  return value ? spelt(*value) : kNotGiven;
}

RunOptionGroup model_group();
RunOptionGroup data_group();
RunOptionGroup reading_group();
RunOptionGroup size_group();
RunOptionGroup optimizer_group();
RunOptionGroup parallel_group();
RunOptionGroup memory_group();
RunOptionGroup output_group();

}  // namespace option_table

}  // namespace stagecoach
