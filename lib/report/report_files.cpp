#include "report/report_files.h"

#include <algorithm>

#include "base/error.h"
#include "base/publish.h"
#include "hub/file_names.h"
#include "snapshot/run_folder.h"

namespace stagecoach {
namespace {

std::array<std::pair<std::string_view, fs::path>, 3> report_paths(const ReportPaths& paths) {
  return {{{"--report", paths.json}, {"--html", paths.html}, {"--trace", paths.trace}}};
}

/// Whether the run in `out` writes that file or folder.
bool is_written_by_run(const fs::path& out, const fs::path& path) {
  const auto is = [&](const fs::path& other) { return resolved(path) == resolved(other); };
  return is(out) || is(out / "STOP") || is(out / ".lock") || is_within(path, out / "snapshots") ||
         std::ranges::any_of(RunFolder::kOutputNames, [&](std::string_view name) { return is(out / name); }) ||
         is_model_file(out / "model", path) || is_model_file(out / "adapter", path);
}

}  // namespace

void check_report_paths(const ReportPaths& paths, const fs::path& out) {
  if (!paths.tensorboard.empty()) require_writable_folder(paths.tensorboard, "--tensorboard");
  std::vector<fs::path> taken;
  for (const auto& [flag, path] : report_paths(paths)) {
    if (path.empty()) continue;
    const bool in_new_out = !out.empty() && resolved(out / path.filename()) == resolved(path) && !is_there(out);
    if (!in_new_out) require_writable(path, flag);
    if (fs::is_character_file(path)) continue;
    if (std::ranges::count(taken, resolved(path)) > 0 || (!out.empty() && is_written_by_run(out, path))) {
      throw InputError("{} {} would overwrite what the run also writes. Choose another name.", flag, path.string());
    }
    taken.push_back(resolved(path));
  }
}

void check_report_paths(const ReportPaths& paths, const ModelSource& source) {
  for (const auto& [flag, path] : report_paths(paths)) source.require_not_among_files(path, flag);
}

void write_report_files(const ReportPaths& paths, const Report& report) {
  if (!paths.json.empty()) publish_file(paths.json, [&](File& file) { write_json_report(report, file); });
  if (!paths.html.empty()) publish_file(paths.html, [&](File& file) { write_html_report(report, file); });
}

}  // namespace stagecoach
