#pragma once

#include "report/report.h"
#include "train/settings.h"

// The files that `--report`, `--html` and `--trace` name. Only for rank 0.

namespace stagecoach {

/// Throws an `InputError` unless they could be written, and without replacing an input or each other.
void check_report_paths(const Settings& settings);

/// Writes the first two, if the settings ask for them.
void write_report_files(const Settings& settings, const Report& report);

}  // namespace stagecoach
