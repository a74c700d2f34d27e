#include "cli/job_options.h"
#include "train/options.h"

namespace stagecoach {

std::vector<OptionGroup> training_options(Settings& settings, bool data_required) {
  std::vector<OptionGroup> groups;
  for (const RunOptionGroup& group : run_options()) {
    std::vector<Option>& bound = groups.emplace_back(OptionGroup{group.title, {}}).options;
    for (const RunOption& option : group.options) {
      bound.push_back({option.name, option.form, option.help,
                       [&settings, take = option.take](Arg a) { take(a, settings); }, option.rules});
      if (option.name == "data") bound.back().rules.required = data_required;
    }
  }
  return groups;
}

OptionGroup pick_options(std::string title, Settings& settings, const std::vector<std::string>& names) {
  OptionGroup picked{std::move(title), {}};
  for (const OptionGroup& group : training_options(settings, true)) {
    std::ranges::copy_if(group.options, std::back_inserter(picked.options),
                         [&](const Option& option) { return std::ranges::count(names, option.name) > 0; });
  }
  return picked;
}

OptionGroup reading_options(Settings& settings) {
  const std::vector<OptionGroup> groups = training_options(settings, true);
  return *std::ranges::find(groups, "Reading the data", &OptionGroup::title);
}

}  // namespace stagecoach
