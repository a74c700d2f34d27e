#pragma once

#include "kernels/panel_product.h"

namespace stagecoach {

bool onednn_has_amx();

/// oneDNN chooses its order of sums by a product's shape, so it is always given these rows, counted from c's first.
inline constexpr size_t kOneDnnRows = 128;
/// It reads left factors whose rows are rounded up to a multiple of this, so that few kernels need compiling.
inline constexpr size_t kOneDnnRowGrain = 32;

/// As `multiply_panel`. The left factor's rows and the panel's words are each padded to their grain with zeros, and
/// the rows follow each other with no gap.
void onednn_multiply_panel(const PanelProduct& product);

}  // namespace stagecoach
