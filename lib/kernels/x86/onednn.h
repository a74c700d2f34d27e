#pragma once

#include "kernels/band_product.h"

namespace stagecoach {

bool onednn_has_amx();
/// Without that, its sums of 8-bit codes would saturate.
bool onednn_has_vnni();

/// oneDNN chooses its order of sums by a product's shape, so it is always given these rows, counted from c's first.
inline constexpr size_t kOneDnnRows = 128;
/// It reads left factors whose rows are rounded up to a multiple of this, so that few kernels need compiling.
inline constexpr size_t kOneDnnRowGrain = 32;

/// As `multiply_panel`. The left factor's rows and the panel's words are each padded to their grain with zeros, and
/// the rows follow each other with no gap.
void onednn_multiply_panel(const PanelProduct& product);

/// As `multiply_band`. The left factor has room for its rows to be padded to their grain.
void onednn_multiply_band(const BandProduct& product);

}  // namespace stagecoach
