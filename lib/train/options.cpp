#include "train/options.h"

#include "base/strings.h"
#include "schedules/generators.h"
#include "tasks/table.h"
#include "train/options/groups.h"

namespace stagecoach {

std::string schedule_form() { return join(schedule_names(), "|") + "|auto|FILE.csv"; }

std::vector<RunOptionGroup> run_options() {
  using namespace option_table;
  RunOptionGroup objective{"Objective", {}};
  for (const Option& option : task_options()) {
    objective.options.push_back(
        {option.name, option.form, option.help, [take = option.take](Arg a, Settings&) { take(a); }, {}, option.rules});
  }
  std::vector<RunOptionGroup> groups{model_group(), data_group(), reading_group(),
                                     size_group(),  objective,    optimizer_group()};
  for (RunOptionGroup group : {parallel_group(), memory_group(), output_group()}) {
    group.per_launch = true;
    groups.push_back(std::move(group));
  }
  return groups;
}

}  // namespace stagecoach
