#pragma once

#include "report/report.h"

// The parts of the page that have a row for each rank.

namespace stagecoach {

std::string memory_card(const Report& report);
std::string checkpoint_card(const Report& report);
/// The last step's timeline, and where each rank's time went in the whole launch.
std::string time_cards(const Report& report);

}  // namespace stagecoach
