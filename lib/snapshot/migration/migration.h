#pragma once

#include "base/json.h"
#include "data/dataset.h"
#include "formats/model_settings.h"
#include "snapshot/manifest.h"

namespace stagecoach {

// Every difference between today's snapshots and those of formats 1 and 2. A run that began under one of those must go
// on with the weights and the tokens that it had, so it goes on reading its files as that release did. For a run that
// began under today's format, these change nothing.

/// Brings the "state" of a manifest up to today's format, with what its absent keys meant.
void migrate_state(Json& state, int format);

void read_model_as_begun(int first_format, ModelSettings& model);
void read_data_as_begun(const RunState& saved, DataOptions& data);

/// The recipe's hashes of this data as such a run first took them. `validation` may be null.
Recipe older_data_hashes(int first_format, const Dataset& training, const Dataset* validation);

/// On rank 0, with the folder's lock.
void migrate_run_folder(const fs::path& run, int first_format);

}  // namespace stagecoach
