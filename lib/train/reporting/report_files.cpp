#include "train/reporting/report_files.h"

#include <algorithm>

#include "base/durable.h"
#include "base/error.h"
#include "hub/file_names.h"
#include "train/saving/run_folder.h"

namespace stagecoach {
namespace {

std::vector<fs::path> paths_in_use(const Settings& settings) {
  std::vector<fs::path> taken = settings.data;
  taken.insert(taken.end(), settings.val_data.begin(), settings.val_data.end());
  for (const fs::path& folder : {fs::path(settings.model), settings.lora_init}) {
    std::error_code missing;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, missing)) {
      const std::string name = entry.path().filename().string();
      if (name.ends_with("config.json") || name.find(".safetensors") != std::string::npos ||
          std::ranges::count(companion_files(), name) > 0) {
        taken.push_back(entry.path());
      }
    }
  }
  if (extension_of(settings.choices.schedule) == ".csv") taken.emplace_back(settings.choices.schedule);
  if (!settings.out.empty()) {
    taken.push_back(settings.out);
    for (const std::string_view name : RunFolder::kOutputNames) taken.push_back(settings.out / name);
  }
  return taken;
}

}  // namespace

void check_report_paths(const Settings& settings) {
  if (!settings.tensorboard.empty()) require_writable_folder(settings.tensorboard, "--tensorboard");
  for (const char* replaced : {"model", "adapter", "snapshots"}) {
    if (settings.tensorboard.empty() || settings.out.empty() ||
        resolved(settings.tensorboard) != resolved(settings.out / replaced)) {
      continue;
    }
    throw InputError("--tensorboard {} is a folder that the run replaces. Choose another.",
                     settings.tensorboard.string());
  }
  std::vector<fs::path> taken = paths_in_use(settings);
  for (const auto& [flag, path] :
       {std::pair("--report", settings.report), {"--html", settings.html}, {"--trace", settings.trace}}) {
    if (path.empty()) continue;
    const bool in_new_out =
        !settings.out.empty() && resolved(settings.out / path.filename()) == resolved(path) && !is_there(settings.out);
    if (!in_new_out) require_writable(path, flag);
    for (const fs::path& other : taken) {
      if (resolved(path) != resolved(other) || fs::is_character_file(path)) continue;
      throw InputError("{} {} would overwrite {}, which the run also uses. Choose another name.", flag, path.string(),
                       other.string());
    }
    taken.push_back(path);
  }
}

void write_report_files(const Settings& settings, const Report& report) {
  if (!settings.report.empty()) write_atomically(settings.report, [&](File& file) { write_json_report(report, file); });
  if (!settings.html.empty()) write_atomically(settings.html, [&](File& file) { write_html_report(report, file); });
}

}  // namespace stagecoach
