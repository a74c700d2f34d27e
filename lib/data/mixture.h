#pragma once

#include <span>

#include "data/dataset.h"

namespace stagecoach {

/// The samples of `data`, repeated so that each source has its weight's share of an epoch. The epoch is the shortest
/// that has every sample, and the sources take turns in it. There must be a weight for each source.
std::unique_ptr<Dataset> mix_sources(std::unique_ptr<Dataset> data, std::span<const double> weights);

}  // namespace stagecoach
