#pragma once

#include <algorithm>
#include <vector>

#include "base/numbers.h"

namespace stagecoach {

/// A tensor of [tokens, cols] that one layer makes for later ones, beside the residual stream. It crosses every edge
/// between its maker and its last reader, and its gradient goes back the same way.
struct CarriedSpec {
  size_t cols = 0;
  /// Layers, as layer_index.h numbers them. The readers ascend.
  size_t maker = 0;
  std::vector<size_t> readers{};

  bool crosses_edge_before(size_t layer) const { return maker < layer && layer <= readers.back(); }
  /// Whether any of these layers makes it, reads it or passes it on.
  bool meets(Range layers) const { return maker < layers.end && layers.begin <= readers.back(); }
  /// Whether any of them reads it.
  bool is_read_in(Range layers) const {
    return std::ranges::any_of(readers, [&](size_t layer) { return layers.contains(layer); });
  }
};

}  // namespace stagecoach
