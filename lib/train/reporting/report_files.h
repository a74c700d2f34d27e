#pragma once

#include "formats/model_source.h"
#include "report/report.h"
#include "train/settings.h"

// The files that `--report`, `--html` and `--trace` name. Only for rank 0.

namespace stagecoach {

/// Throws an `InputError` unless they could be written, and without replacing each other or the run's own files.
void check_report_paths(const Settings& settings);
/// The same for the files of the model, once that is found.
void check_report_paths(const Settings& settings, const ModelSource& source);

/// Writes the first two, if the settings ask for them.
void write_report_files(const Settings& settings, const Report& report);

}  // namespace stagecoach
