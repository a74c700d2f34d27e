#pragma once

#include "cli/command.h"

// The options that fill `Settings`, which must outlive them.

namespace stagecoach {

/// The values that `--schedule` takes.
std::string schedule_form();

/// All of `train`'s. `plan` takes them too, but needs no data.
std::vector<OptionGroup> training_options(Settings& settings, bool data_required);

/// Some of them, under one title.
OptionGroup pick_options(std::string title, Settings& settings, const std::vector<std::string>& names);

/// The group of those that says how data files are read.
OptionGroup reading_options(Settings& settings);

/// `--ignore`, which gives `take` each name.
Option ignore_option(const std::function<void(const std::string&)>& take);

}  // namespace stagecoach
