#pragma once

#include "formats/model_source.h"
#include "report/report.h"

// The files that `--report`, `--html` and `--trace` name. Only for rank 0.

namespace stagecoach {

struct ReportPaths {
  fs::path json;
  fs::path html;
  fs::path trace;
  fs::path tensorboard;
};

/// Throws an `InputError` unless they could be written, and without replacing each other or the own files of the run in
/// `out`.
void check_report_paths(const ReportPaths& paths, const fs::path& out);
/// The same for the files of the model, once that is found.
void check_report_paths(const ReportPaths& paths, const ModelSource& source);

/// Writes the JSON and the HTML, if they are named.
void write_report_files(const ReportPaths& paths, const Report& report);

}  // namespace stagecoach
