#pragma once

#include "model/files/model_source.h"

// Which model an adapter belongs to: what we record of it, how it is found, and how another is told from it.

namespace stagecoach {

/// What an adapter that we write says of its base.
struct AdapterBase {
  /// On the hub, a preset, or an absolute path. Empty if the adapter is not to name it.
  std::string name;
  std::string commit;
  /// A hash of every weight, or "random".
  std::string weights;
  /// As `deciding_keys` gives them.
  std::map<std::string, std::string> config;

  /// Reads all of the weights.
  static AdapterBase of(const ModelSource& source);

  /// Writes the record into the draft of an adapter that will be at `destination`.
  void write_record(const fs::path& folder, const fs::path& destination) const;
};

/// Whether Stagecoach recorded the base of the adapter in `folder`.
bool has_base_record(const fs::path& folder);

/// The base of the adapter in `folder`, as `--model` would name it from the current folder. Throws an `InputError` if
/// it cannot be found, or if two folders could be meant.
std::string find_base(const fs::path& folder);

/// Throws an `InputError` if `source` already has the adapter in `folder` merged in, or differs from its record.
void require_base_of(const fs::path& folder, const ModelSource& source);

}  // namespace stagecoach
