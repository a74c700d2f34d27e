#pragma once

#include "kernels/band_product.h"

namespace stagecoach {

/// As `multiply_band`, with kI8mm.
void multiply_band_by_squares(const BandProduct& product);

}  // namespace stagecoach
