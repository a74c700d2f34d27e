#pragma once

#include "formats/model_source.h"

// Which model an adapter belongs to: what we record of it, how it is found, and how another is told from it.

namespace stagecoach {

/// Stands for a local base in an adapter that may be passed on. No program can take it for a name on the hub.
inline constexpr std::string_view kUnnamedBase = "<base model folder>";

/// What an adapter that we write says of its base.
struct AdapterBase {
  /// On the hub, a preset, or an absolute path. Otherwise `kUnnamedBase`.
  std::string name;
  std::string commit;
  /// A hash of every weight, or "random".
  std::string weights;
  /// As `deciding_keys` gives them.
  std::map<std::string, std::string> config;
  /// Its config keys and tensors that the run went without.
  std::vector<std::string> ignored;

  /// Reads all of the weights.
  static AdapterBase of(const ModelSource& source);

  /// Writes the record into the draft of an adapter that will be at `destination`.
  void write_record(const fs::path& folder, const fs::path& destination) const;
};

/// `ignored`, and what the run of the adapter in `folder` ignored in its base.
std::vector<std::string> ignored_in_base_of(const fs::path& folder, std::vector<std::string> ignored);

/// The base of the adapter in `folder`, as `--model` would name it from the current folder. Throws an `InputError` if
/// it cannot be found, or if two folders could be meant.
std::string find_base(const fs::path& folder);

/// Throws an `InputError` if `source` already has the adapter in `folder` merged in, or differs from its record.
void require_base_of(const fs::path& folder, const ModelSource& source);

}  // namespace stagecoach
