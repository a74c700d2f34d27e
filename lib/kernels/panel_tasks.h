#pragma once

#include "base/architecture.h"
#include "kernels/product.h"

namespace stagecoach {

/// A product is made in *slabs* of up to so many rows, which bounds the packed left factor.
inline constexpr size_t kSlabRows = 2048;
inline constexpr size_t kMostTaskRows = 512;
/// Up to here a product waits for memory.
inline constexpr size_t kFewRows = 12;
/// The tiles are quickest with a multiple of so many rows.
inline constexpr size_t kRowGrain = kArm ? 4 : 2;

/// Calls `body` with each slab's rows of `product`, and up to `most` of the `parts` that its summed dimension is cut
/// into. The epilogue of later parts adds to what the earlier ones wrote.
void for_slabs(const WholeProduct& product, size_t parts, size_t most,
               FunctionRef<void(const WholeProduct& slab, Range parts)> body);

/// What suits an engine.
struct TaskShape {
  /// Tasks start at multiples of so many rows.
  size_t grain = 1;
  size_t most_panels = 1;
  /// Reading or making a panel takes as long as multiplying so many rows by it.
  size_t panel_cost_in_rows = 12;
};

/// Some rows of c, in the columns of one panel or a few.
struct PanelTask {
  Range rows;
  Range cols;
  /// Those of the task that this thread will probably take next. May be empty.
  Range next_cols;
  size_t thread = 0;
};

/// Runs `body` on all threads for each task of a product's slab, [rows, cols], that sums over so many `words`.
void for_panel_tasks(const Threads& threads, size_t rows, size_t cols, size_t words, TaskShape shape,
                     FunctionRef<void(const PanelTask&)> body);

}  // namespace stagecoach
