#pragma once

#include "tasks/task.h"

namespace stagecoach {

struct ReferenceRequest {
  /// The order in which the run takes the pairs, and how many of the first it needs.
  SampleOrder order;
  size_t count = 0;
  /// Where they are kept between launches, unless it is empty, and a description of all that they depend on.
  fs::path cache{};
  std::string key{};
};

/// On rank 0, each pair's log-ratio under the starting weights, or 0 if it is not needed. So DPO holds no second model.
std::vector<double> measure_reference(const Preparation& run, const SharedData& data, const ReferenceRequest& request);

}  // namespace stagecoach
