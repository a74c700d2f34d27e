#pragma once

#include "data/reading.h"

namespace stagecoach {

/// `given`, with the columns and the prompt format that the model remembers, as far as the file has those columns and
/// the user has named no others for their roles.
Reading with_remembered_columns(const fs::path& path, const Reading& given);

/// Whether the file has any column that `--columns` or `--prompt-format` names, but for the system turn's.
bool has_named_columns(const fs::path& path, const Reading& reading);

}  // namespace stagecoach
