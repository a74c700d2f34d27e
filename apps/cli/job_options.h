#pragma once

#include "base/option.h"
#include "train/settings.h"

namespace stagecoach {

// The table's options, bound to `settings`, which must outlive them.

/// All of `train`'s. `plan` takes them too, but needs no data.
std::vector<OptionGroup> training_options(Settings& settings, bool data_required);

/// Some of them, under one title.
OptionGroup pick_options(std::string title, Settings& settings, const std::vector<std::string>& names);

/// For the commands that generate.
Option labels_option(Settings& settings);

/// Turns the options of a run into those for using its model.
void take_trained_model(GivenOptions& options);

/// The group of those that says how data files are read.
OptionGroup reading_options(Settings& settings);

}  // namespace stagecoach
