#include "cli/command.h"
#include "cli/output.h"
#include "report/run_summary.h"

#include <algorithm>
#include <memory>

namespace stagecoach {

Command status_command() {
  const auto folders = std::make_shared<std::vector<fs::path>>();
  const auto run = [folders](const Invocation& invocation) {
    std::vector<RunSummary> runs;
    std::ranges::transform(*folders, std::back_inserter(runs), RunSummary::read);
    print(invocation.given.contains("json") ? summary_json(runs) : summary_text(runs));
  };
  return {.name = "status",
          .summary = "Show a run's progress and time left, or its result. Compare several.",
          .examples = {"stagecoach status run", "stagecoach status runs/*"},
          .groups = {{"Options",
                      {{"run",
                        "DIR...",
                        "The --out folders of the runs.",
                        [folders](Arg a) { *folders = a.paths(); },
                        {.required = true}},
                       {"json", "", "Print JSON: an object for one run, and a list for several.", [](Arg) {}}}}},
          .run = run,
          .positional = "run",
          .share_training = [](GivenOptions& training) {
            if (auto out = training.extract("out")) training["run"] = out.mapped();
          }};
}

}  // namespace stagecoach
