#pragma once

#include "kernels/panel.h"
#include "tensor/workspace.h"

namespace stagecoach {

/// A product is made in *slabs* of up to so many rows, which bounds the packed left factor.
inline constexpr size_t kSlabRows = 2048;
inline constexpr size_t kMostTaskRows = 512;
/// Up to here a product waits for memory.
inline constexpr size_t kFewRows = 12;

/// Some rows of c, in one panel's columns.
struct PanelTask {
  Range rows;
  Range cols;
  /// Those of the task that this thread will probably take next. May be empty.
  Range next_cols;
  size_t thread = 0;
};

/// Runs `body` on all threads for each task of a product's slab, [rows, cols], that sums over so many `words`. Tasks
/// start at multiples of `grain` rows.
void for_panel_tasks(const Threads& threads, size_t rows, size_t cols, size_t words, size_t grain,
                     FunctionRef<void(const PanelTask&)> body);

}  // namespace stagecoach
