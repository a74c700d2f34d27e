#include <fmt/ranges.h>

#include "base/publish.h"
#include "cli/command.h"
#include "cli/job_options.h"
#include "cli/output.h"
#include "plan/schedule_cost.h"
#include "schedules/csv.h"
#include "schedules/drawing.h"
#include "schedules/generators.h"
#include "schedules/validator.h"
#include "train/options.h"
#include "train/setup/defaults.h"

namespace stagecoach {
namespace {

struct ScheduleOptions {
  std::string name = "auto";
  std::optional<size_t> ranks;
  std::optional<size_t> microbatches;
  size_t chunks = 2;
  StageCost cost;
  double transfer = 0;
  bool csv = false;
  bool json = false;
  fs::path svg;
};

Timeline timeline_of(const ScheduleOptions& options, const Schedule& schedule) {
  const StageCost& cost = options.cost;
  return simulate(schedule, uniform_costs(schedule, cost.forward, cost.input, cost.weight, options.transfer));
}

Schedule best_schedule(const ScheduleOptions& options, size_t ranks, size_t microbatches) {
  const std::vector<std::string> names = schedule_names();
  std::vector<ScheduleCost> costs;
  for (const std::string& name : names) {
    const Timeline timeline = timeline_of(options, make_schedule(name, ranks, microbatches, options.chunks));
    costs.push_back({timeline.makespan, std::ranges::max(timeline.peak_in_flight)});
  }
  return make_schedule(names[leanest_of_fastest(costs)], ranks, microbatches, options.chunks);
}

Schedule schedule_of(const ScheduleOptions& options) {
  if (std::optional<Schedule> file = read_schedule_file(options.name)) {
    validate(*file);
    validate(*file, options.ranks.value_or(file->ranks()), options.microbatches.value_or(file->microbatches()));
    return std::move(*file);
  }
  if (!options.ranks || !options.microbatches) {
    throw InputError("--schedule {} needs --ranks and --microbatches.", options.name);
  }
  return options.name == "auto" ? best_schedule(options, *options.ranks, *options.microbatches)
                                : make_schedule(options.name, *options.ranks, *options.microbatches, options.chunks);
}

void run(const ScheduleOptions& options) {
  if (options.csv && options.json) throw InputError("--csv and --json both print to stdout. Give one.");
  if (!options.svg.empty()) require_writable(options.svg, "--svg");
  const Schedule schedule = schedule_of(options);
  const Timeline timeline = timeline_of(options, schedule);
  const std::string title =
      fmt::format("{}: {}, {} microbatches", schedule.name, plural(schedule.ranks(), "rank"), schedule.microbatches());
  if (!options.svg.empty()) publish_file(options.svg, draw_svg(timeline, title));
  if (options.csv) return print(to_csv(schedule));
  if (options.json) {
    return print(fmt::format("{{\"makespan\": {}, \"bubble_fraction\": {}, \"peak_in_flight\": [{}]}}\n",
                             timeline.makespan, timeline.bubble_fraction, fmt::join(timeline.peak_in_flight, ", ")));
  }
  print(fmt::format("{}\n\n{}\nmakespan {:g}, idle {:.1f}%, most microbatches held on each rank: {:.3g}\n", title,
                    draw_text(timeline), timeline.makespan, 100 * timeline.bubble_fraction,
                    fmt::join(timeline.peak_in_flight, " ")));
}

}  // namespace

Command schedule_command() {
  const auto options = std::make_shared<ScheduleOptions>();
  ScheduleOptions& o = *options;
  return {
      .name = "schedule",
      .summary = "Check, simulate and draw a pipeline schedule.",
      .examples = {"stagecoach schedule --schedule zb-v --ranks 4 --microbatches 8",
                   "stagecoach schedule --schedule mine.csv --svg mine.svg"},
      .groups =
          {{"Schedule",
            {
                {"schedule", schedule_form(), "Default: auto, the fastest under these costs.",
                 [&](Arg a) { o.name = a.text(); }},
                {"ranks", "P", "Not needed with a file.", [&](Arg a) { o.ranks = a.count(); }},
                {"microbatches", "M", "Not needed with a file.", [&](Arg a) { o.microbatches = a.count(); }},
                {"chunks", "N", "Stages on each rank under interleaved and breadth-first. Default: 2.",
                 [&](Arg a) { o.chunks = a.count(); }},
                {"csv", "", "Print it in PyTorch's pipelining CSV.", [&](Arg) { o.csv = true; }},
                {"json", "", "Print JSON: makespan, bubble_fraction and peak_in_flight.", [&](Arg) { o.json = true; }},
                output_option("svg", "FILE.svg", "Also write a picture.", o.svg),
            }},
           {"Costs, of a rank's whole share of the model",
            {
                {"forward-cost", "X", "F. Default: 1.", [&](Arg a) { o.cost.forward = a.number(); }},
                {"input-cost", "X", "I, the input's gradient. Default: 1.", [&](Arg a) { o.cost.input = a.number(); }},
                {"weight-cost", "X", "W, the weights' gradient. Default: 1.",
                 [&](Arg a) { o.cost.weight = a.number(); }},
                {"transfer-cost", "X", "A tensor's way to another rank. Default: 0.",
                 [&](Arg a) { o.transfer = a.number(); }},
            }}},
      .run = [options](const Invocation&) { run(*options); },
      .positional = "schedule"};
}

}  // namespace stagecoach
