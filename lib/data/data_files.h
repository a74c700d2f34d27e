#pragma once

#include <span>

#include "data/reading.h"

// From the words of --data to files.

namespace stagecoach {

/// Which part of a dataset a command is after.
enum class WantedSplit : std::uint8_t { kTraining, kValidation, kTest };

/// What one word stands for: a file, or the files of a folder or a pattern.
struct DataSource {
  /// Short, and unlike the others'.
  std::string name;
  /// Its places in the list of all files.
  Range files;
};

struct FoundFiles {
  std::vector<fs::path> files;
  std::vector<DataSource> sources;
  /// What is left out, and what the user may not have meant to take.
  std::vector<std::string> warnings;
};

/// A word that names nothing stays as it is, since only one rank needs the files. A folder that could be read in
/// several ways is an `InputError` that names `flag`.
FoundFiles find_data_files(std::span<const fs::path> words, WantedSplit wanted, DataFormat format,
                           std::string_view flag);

/// Whether `word` is no file's name, and has a wildcard.
bool is_pattern(const fs::path& word);

/// Whether a file at `path`, now or later, would be taken for one of those of the folder or pattern `word`.
bool lies_among_data(const fs::path& path, const fs::path& word);

}  // namespace stagecoach
