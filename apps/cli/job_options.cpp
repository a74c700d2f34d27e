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

Option labels_option(Settings& settings) {
  return {"labels",
          "auto|none|FILE",
          "Answer only with one of these, which a file has one on each line. Default: auto, the model's own if it was "
          "trained on a closed set.",
          [&settings](Arg a) { settings.labels = a.text(); },
          {.across_ranks = AcrossRanks::kOwnPath}};
}

void take_trained_model(GivenOptions& options) {
  for (const char* name :
       {"model", "from-scratch", "base-bits", "resume", "seed", "batch-size", "microbatch-size", "ranks"}) {
    options.erase(name);
  }
  // The model remembers these, and fits them to each file.
  for (const char* name : {"columns", "prompt-format", "as-chat", "no-chat", "system", "system-file", "chat-template",
                           "data-format", "sheet"}) {
    options.erase(name);
  }
  if (auto out = options.extract("out")) options["model"] = {fs::path(out.mapped().front()) / "model"};
}

}  // namespace stagecoach
