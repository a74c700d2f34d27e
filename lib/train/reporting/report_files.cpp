#include "train/reporting/report_files.h"

#include <algorithm>

#include "base/error.h"
#include "base/publish.h"
#include "hub/file_names.h"
#include "train/saving/run_folder.h"

namespace stagecoach {
namespace {

std::array<std::pair<std::string_view, fs::path>, 3> report_paths(const Settings& settings) {
  return {{{"--report", settings.report}, {"--html", settings.html}, {"--trace", settings.trace}}};
}

/// Whether the run in `out` writes that file or folder.
bool is_written_by_run(const fs::path& out, const fs::path& path) {
  const auto is = [&](const fs::path& other) { return resolved(path) == resolved(other); };
  return is(out) || is(out / "STOP") || is(out / ".lock") || is_within(path, out / "snapshots") ||
         std::ranges::any_of(RunFolder::kOutputNames, [&](std::string_view name) { return is(out / name); }) ||
         is_model_file(out / "model", path) || is_model_file(out / "adapter", path);
}

}  // namespace

void check_report_paths(const Settings& settings) {
  if (!settings.tensorboard.empty()) require_writable_folder(settings.tensorboard, "--tensorboard");
  std::vector<fs::path> taken;
  for (const auto& [flag, path] : report_paths(settings)) {
    if (path.empty()) continue;
    const bool in_new_out =
        !settings.out.empty() && resolved(settings.out / path.filename()) == resolved(path) && !is_there(settings.out);
    if (!in_new_out) require_writable(path, flag);
    if (fs::is_character_file(path)) continue;
    if (std::ranges::count(taken, resolved(path)) > 0 ||
        (!settings.out.empty() && is_written_by_run(settings.out, path))) {
      throw InputError("{} {} would overwrite what the run also writes. Choose another name.", flag, path.string());
    }
    taken.push_back(resolved(path));
  }
}

void check_report_paths(const Settings& settings, const ModelSource& source) {
  for (const auto& [flag, path] : report_paths(settings)) source.require_not_among_files(path, flag);
}

void write_report_files(const Settings& settings, const Report& report) {
  if (!settings.report.empty()) publish_file(settings.report, [&](File& file) { write_json_report(report, file); });
  if (!settings.html.empty()) publish_file(settings.html, [&](File& file) { write_html_report(report, file); });
}

}  // namespace stagecoach
