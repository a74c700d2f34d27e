#pragma once

#include "base/file.h"

namespace stagecoach {

enum class SplitName : std::uint8_t { kNone, kTraining, kValidation, kTest };

constexpr bool is_held_out(SplitName split) { return split == SplitName::kValidation || split == SplitName::kTest; }

struct NamedSplit {
  SplitName name = SplitName::kNone;
  /// The folders above the part of the path that names it.
  fs::path folder{};
  /// Whether the word is the first of that part.
  bool starts_name = false;
};

/// The split that a relative path names, with the words that `datasets` knows: "test/a.csv" or "data/train-0001.csv".
/// The last such word counts.
NamedSplit split_in(const fs::path& path);

}  // namespace stagecoach
