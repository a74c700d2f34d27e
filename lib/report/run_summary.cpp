#include "report/run_summary.h"

#include <algorithm>
#include <chrono>
#include <functional>
#include <nlohmann/json.hpp>
#include <set>

#include "base/json.h"
#include "base/strings.h"
#include "base/units.h"
#include "report/table.h"
#include "snapshot/resume.h"
#include "snapshot/snapshot_folder.h"

namespace stagecoach {

namespace {

std::string state_of(const fs::path& run) {
  std::string status = read_run_status(run);
  const std::optional<bool> alive = is_run_alive(run);
  if (alive == true) return status == "running" ? "running" : "starting";
  if (!status.empty() && status != "running") return status;
  return alive ? "dead" : "running";
}

RunOutline outline_of(const fs::path& run) {
  if (std::optional<RunOutline> outline = read_run_outline(run)) return std::move(*outline);
  RunState state = newest_state(run);
  std::erase_if(state.recipe, [](const auto& setting) {
    return is_recipe_hash(setting.second) || setting.first == kMethodKey || setting.first == kWeightsKey;
  });
  return {state.hub_model.empty() ? state.base_model : state.hub_model, state.planned_steps, std::move(state.recipe)};
}

History steps_of(const fs::path& path) {
  try {
    return is_there(path) ? read_history(path) : History();
  } catch (const Json::exception&) {
    throw InputError("{} is damaged. A resume writes it again.", path.string());
  }
}

std::string progress_of(const RunSummary& run) {
  const std::string step = format_count(run.last ? run.last->step : 0);
  return run.outline.planned_steps > 0 ? step + " of " + format_count(run.outline.planned_steps) : step;
}

std::string one_run(const RunSummary& run) {
  std::string text = fmt::format("{}: {}, at step {}", run.folder.string(), run.state, progress_of(run));
  if (run.seconds_left) text += fmt::format(", with about {} of steps left", format_duration(*run.seconds_left));
  text += "\n";
  const auto line = [&](std::string_view name, const std::string& value) {
    text += fmt::format("  {:<12}{}\n", name, value);
  };
  const auto with = [](const Metrics& metrics) { return metrics.empty() ? "" : ", " + describe_metrics(metrics); };
  if (!run.outline.model.empty()) line("model", run.outline.model);
  if (run.last) {
    line("loss", fmt::format("{:.4f}{}", run.last->loss, with(run.last->metrics)));
    line("time", fmt::format("{} in steps; the last ended {} ago", format_duration(run.step_seconds),
                             format_duration(run.seconds_since_step)));
  }
  if (run.validated && run.best) {
    line("validation", fmt::format("loss {:.4f}{} at step {}; least loss {:.4f} at step {}",
                                   run.validated->validation_loss.value_or(0), with(run.validated->validation_metrics),
                                   format_count(run.validated->step), run.best->second, format_count(run.best->first)));
  }
  line("snapshot", run.saved_step ? "of step " + format_count(*run.saved_step) : "none");
  if (run.state == "dead") text += "No job has this folder, and the last one did not end in order.\n";
  if (run.saved_step && (run.state == "dead" || run.state == "stopped" || run.state == "paused")) {
    text += fmt::format("To go on: stagecoach train --resume --out {}\n", shell_quote(run.folder.string()));
  }
  return text;
}

std::string comparison(const std::vector<RunSummary>& runs) {
  using Cell = std::function<std::string(const RunSummary&)>;
  std::vector<std::pair<std::string, Cell>> columns;
  const auto add_if = [&](bool (*wanted)(const std::set<std::string>&), const std::string& heading, const Cell& cell) {
    std::set<std::string> values;
    for (const RunSummary& run : runs) values.insert(cell(run));
    if (wanted(values)) columns.emplace_back(heading, cell);
  };
  const auto any = [](const std::set<std::string>& values) { return values != std::set<std::string>{"-"}; };
  const auto differ = [](const std::set<std::string>& values) { return values.size() > 1; };
  const auto loss = [](std::optional<double> value) { return value ? fmt::format("{:.4f}", *value) : "-"; };

  add_if(any, "run", [](const RunSummary& run) { return run.folder.string(); });
  add_if(any, "state", [](const RunSummary& run) { return run.state; });
  add_if(any, "step", progress_of);
  add_if(any, "loss",
         [=](const RunSummary& run) { return loss(run.last ? std::optional(run.last->loss) : std::nullopt); });
  add_if(any, "validation",
         [=](const RunSummary& run) { return loss(run.validated ? run.validated->validation_loss : std::nullopt); });
  add_if(any, "least",
         [=](const RunSummary& run) { return loss(run.best ? std::optional(run.best->second) : std::nullopt); });
  add_if(any, "accuracy", [](const RunSummary& run) {
    for (const Metric& metric : run.validated ? run.validated->validation_metrics : Metrics()) {
      if (metric.name.ends_with("accuracy")) return metric.shown();
    }
    return std::string("-");
  });
  add_if(any, "time", [](const RunSummary& run) { return format_duration(run.step_seconds); });
  add_if(any, "left",
         [](const RunSummary& run) { return run.seconds_left ? format_duration(*run.seconds_left) : "-"; });
  add_if(differ, "--model", [](const RunSummary& run) { return run.outline.model; });
  std::set<std::string> flags;
  for (const RunSummary& run : runs) {
    for (const auto& [flag, value] : run.outline.settings) flags.insert(flag);
  }
  // These follow from others, and are too long for a column.
  for (const char* flag : {"--lora-targets", "--train-tokens"}) flags.erase(flag);
  for (const std::string& flag : flags) {
    add_if(differ, flag, [flag](const RunSummary& run) {
      const auto found = run.outline.settings.find(flag);
      return found == run.outline.settings.end() || found->second == kNotGiven ? "-" : found->second;
    });
  }

  std::vector<std::string> cells(columns.size());
  std::ranges::transform(columns, cells.begin(), [](const auto& column) { return column.first; });
  Table table(cells);
  for (const RunSummary& run : runs) {
    std::ranges::transform(columns, cells.begin(), [&](const auto& column) { return column.second(run); });
    table.add(cells);
  }
  return table.text();
}

Json json_of(const RunSummary& run) {
  const auto record = [](const std::optional<StepRecord>& step) {
    return step ? Json::parse(to_json_line(*step)) : Json();
  };
  return {{"run", run.folder.string()},
          {"state", run.state},
          {"model", run.outline.model},
          {"step", run.last ? run.last->step : 0},
          {"steps", run.outline.planned_steps},
          {"last_step", record(run.last)},
          {"last_validation", record(run.validated)},
          {"best_step", run.best ? Json(run.best->first) : Json()},
          {"best_val_loss", run.best ? Json(run.best->second) : Json()},
          {"snapshot_step", run.saved_step ? Json(*run.saved_step) : Json()},
          {"step_seconds", run.step_seconds},
          {"seconds_left", run.seconds_left ? Json(*run.seconds_left) : Json()},
          {"seconds_since_step", run.last ? Json(run.seconds_since_step) : Json()},
          {"settings", run.outline.settings}};
}

}  // namespace

RunSummary RunSummary::read(const fs::path& folder) {
  constexpr size_t kRecentSteps = 50;
  if (!is_run_folder(folder)) throw InputError("{} holds no run. Name the --out folder of one.", folder.string());
  RunSummary run;
  run.folder = folder;
  run.state = state_of(folder);
  run.outline = outline_of(folder);
  if (const std::vector<fs::path> snapshots = list_snapshots(folder); !snapshots.empty()) {
    run.saved_step = step_of_snapshot(snapshots.front());
  }

  const History steps = steps_of(folder / "metrics.jsonl");
  if (steps.empty()) return run;
  run.last = steps.back();
  double recent_seconds = 0;
  for (const StepRecord& record : steps) {
    run.step_seconds += record.seconds;
    recent_seconds += record.step + kRecentSteps > steps.back().step ? record.seconds : 0;
    if (!record.validation_loss) continue;
    run.validated = record;
    if (!run.best || *record.validation_loss < run.best->second) run.best = {record.step, *record.validation_loss};
  }
  if (run.state != "finished" && run.state != "failed") {
    const size_t done = run.state == "dead" ? run.saved_step.value_or(0) : steps.back().step;
    const size_t left = run.outline.planned_steps - std::min(run.outline.planned_steps, done);
    run.seconds_left = recent_seconds * ratio(left, std::min(steps.size(), kRecentSteps));
  }
  const std::chrono::duration<double> age =
      fs::file_time_type::clock::now() - fs::last_write_time(folder / "metrics.jsonl");
  run.seconds_since_step = std::max(age.count(), 0.0);
  return run;
}

std::string summary_text(const std::vector<RunSummary>& runs) {
  return runs.size() == 1 ? one_run(runs.front()) : comparison(runs);
}

std::string summary_json(const std::vector<RunSummary>& runs) {
  Json all = Json::array();
  for (const RunSummary& run : runs) all.push_back(json_of(run));
  return dump_json(runs.size() == 1 ? all.front() : all, 1) + "\n";
}

}  // namespace stagecoach
