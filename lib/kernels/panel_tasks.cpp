#include "kernels/panel_tasks.h"

#include <algorithm>

namespace stagecoach {
namespace {

/// Fewer multiplications than this are not worth waking a thread for.
constexpr size_t kLeastThreadWork = 1 << 15;

/// Tasks should share out evenly. Short ones read each panel more often. But the loops before and after split by
/// rows, so with tall ones the rows cross between the cores' caches twice.
size_t choose_task_rows(size_t all_rows, size_t grain, size_t panels, size_t workers) {
  constexpr size_t kPanelCostInRows = 12;
  constexpr size_t kRowCostInPanels = 4;
  size_t best = 0;
  size_t least = SIZE_MAX;
  const size_t fewest = ceil_div(all_rows, kMostTaskRows);
  for (size_t cuts = fewest; cuts < fewest + workers; ++cuts) {
    const size_t rows = round_up(ceil_div(all_rows, cuts), grain);
    const size_t time = ceil_div(ceil_div(all_rows, rows) * panels, workers) * (rows + kPanelCostInRows) +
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

void for_panel_tasks(const Threads& threads, size_t rows, size_t cols, size_t words, size_t grain,
                     FunctionRef<void(const PanelTask&)> body) {
  const size_t panels = ceil_div(cols, kPanelCols);
  const size_t work = std::max(rows, kFewRows) * cols * words;
  const size_t workers = std::clamp<size_t>(work / kLeastThreadWork, 1, threads.count());
  const size_t task_rows = choose_task_rows(rows, grain, panels, workers);
  const auto cols_of = [&](size_t task) { return run_from(task % panels * kPanelCols, kPanelCols, cols); };
  threads.for_each_nearby(ceil_div(rows, task_rows) * panels, workers, [&](size_t task, bool more, size_t thread) {
    body({run_from(task / panels * task_rows, task_rows, rows), cols_of(task), more ? cols_of(task + 1) : Range{},
          thread});
  });
}

}  // namespace stagecoach
