#include "kernels/panel_tasks.h"

#include <algorithm>

namespace stagecoach {
namespace {

/// Fewer multiplications than this are not worth waking a thread for.
constexpr size_t kLeastThreadWork = 1 << 15;

/// Tasks should share out evenly. Short ones read each panel more often. But the loops before and after split by
/// rows, so with tall ones the rows cross between the cores' caches twice.
size_t choose_task_rows(size_t all_rows, TaskShape shape, size_t panels, size_t workers) {
  constexpr size_t kRowCostInPanels = 4;
  size_t best = 0;
  size_t least = SIZE_MAX;
  const size_t fewest = ceil_div(all_rows, kMostTaskRows);
  for (size_t cuts = fewest; cuts < fewest + workers; ++cuts) {
    const size_t rows = round_up(ceil_div(all_rows, cuts), shape.grain);
    const size_t time = ceil_div(ceil_div(all_rows, rows) * panels, workers) * (rows + shape.panel_cost_in_rows) +
                        (workers > 1 ? rows * kRowCostInPanels : 0);
    if (time < least) least = time, best = rows;
  }
  return best;
}

}  // namespace

void for_slabs(const WholeProduct& product, size_t parts, size_t most,
               FunctionRef<void(const WholeProduct&, Range)> body) {
  const auto& [a, b, c, epilogue] = product;
  for (size_t row = 0; row < c.rows; row += kSlabRows) {
    const Range rows = run_from(row, kSlabRows, c.rows);
    const AnyOutput own = c.slice_rows(rows);
    for (size_t part = 0; part < parts; part += most) {
      body({a.slice(rows, {0, a.cols()}), b, own,
            part == 0 ? epilogue.slice(rows, {0, c.cols}) : Epilogue{own, {}, epilogue.scale}},
           run_from(part, most, parts));
    }
  }
}

void for_panel_tasks(const Threads& threads, size_t rows, size_t cols, size_t words, TaskShape shape,
                     FunctionRef<void(const PanelTask&)> body) {
  constexpr size_t kLeastTasksEach = 4;
  const size_t panels = ceil_div(cols, kPanelCols);
  const size_t work = std::max(rows, kFewRows) * cols * words;
  const size_t workers = std::clamp<size_t>(work / kLeastThreadWork, 1, threads.count());
  const size_t task_rows = choose_task_rows(rows, shape, panels, workers);
  const size_t task_cols = kPanelCols * std::clamp<size_t>(panels / (kLeastTasksEach * workers), 1, shape.most_panels);
  const size_t across = ceil_div(cols, task_cols);
  const auto cols_of = [&](size_t task) { return run_from(task % across * task_cols, task_cols, cols); };
  threads.for_each_nearby(ceil_div(rows, task_rows) * across, workers, [&](size_t task, bool more, size_t thread) {
    body({run_from(task / across * task_rows, task_rows, rows), cols_of(task), more ? cols_of(task + 1) : Range{},
          thread});
  });
}

}  // namespace stagecoach
