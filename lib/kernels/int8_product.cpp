#include "kernels/int8_product.h"

#include <algorithm>

#include "base/architecture.h"
#include "kernels/arm/squares.h"
#include "kernels/band_product.h"
#include "kernels/panel_tasks.h"
#include "kernels/x86/onednn.h"

// A thread works on one panel's columns of some rows of c, a band at a time. That band of the panel stays in its
// nearest cache while the rows pass by, and meanwhile the next one is fetched.

namespace stagecoach {
namespace {

constexpr size_t kSlabBands = 16;

/// One thread's memory.
struct BandScratch {
  static constexpr size_t kBandFloats = band_rows(kBandDepth) * kPanelCols;
  static constexpr size_t kUnpackedFloats = (kBandDepth + kPanelCols) * kPanelCols;

  explicit BandScratch(float* memory) : band(memory), unpacked(band + kBandFloats), sums(unpacked + kUnpackedFloats) {}

  float* band;
  float* unpacked;
  float* sums;
};

LeftBand empty_band(Engine engine) { return {.wide = engine == Engine::kWideCodes}; }

/// Some rows and some bands of a product.
class BandSlab {
 public:
  BandSlab(Engine engine, const WholeProduct& product, Range bands, float* left)
      : engine_(engine),
        a_(product.a),
        b_(product.b),
        c_(product.c),
        epilogue_(product.epilogue),
        bands_(bands),
        left_(left) {}

  void run(const Threads& threads, Matrix scratch) const {
    round_rows(threads);
    for_panel_tasks(threads, c_.rows, c_.cols, bands_.size() * kBandWords, {uses_onednn() ? kOneDnnRows : kRowGrain},
                    [&](const PanelTask& task) { run_task(task, BandScratch(scratch.row(task.thread))); });
  }

 private:
  bool uses_onednn() const { return engine_ == Engine::kOneDnnCodes && c_.rows > kFewRows; }
  Range elements(size_t band) const { return band_elements(band, a_.cols()); }

  LeftBand left_band(size_t band) const {
    LeftBand left = empty_band(engine_);
    const size_t rows = round_up(c_.rows, kOneDnnRowGrain);
    left.words = left_ + (band - bands_.begin) * rows * (left.stride() + 1);
    left.scales = left.words + rows * left.stride();
    return left;
  }

  /// In the order in which the factor is stored.
  void round_rows(const Threads& threads) const {
    const auto round = [&](Range rows, size_t band) {
      round_left(a_.slice(rows, elements(band)), balance_at(b_.int8.balance, elements(band)),
                 left_band(band).from_row(rows.begin));
    };
    constexpr size_t kRowsAtOnce = 16;
    threads.for_ranges(c_.rows, a_.transposed ? 16 : 4, [&](Range mine) {
      const size_t step = a_.transposed ? mine.size() : kRowsAtOnce;
      for (size_t row = mine.begin; row < mine.end; row += step) {
        for (size_t band = bands_.begin; band < bands_.end; ++band) round(run_from(row, step, mine.end), band);
      }
    });
  }

  /// Where `right_band` will read, if that is in one piece.
  AnyMatrix source_of(size_t band, Range cols) const {
    if (cols.size() == 0 || c_.rows <= kFewRows) return {};
    if (b_.int8.bands) return b_.int8.bands->band(cols.begin, band);
    return b_.plain.stored.empty() ? AnyMatrix() : b_.plain.slice(elements(band), cols).stored;
  }

  /// The weight's own if it has them, or else one made in `scratch`.
  ConstMatrix right_band(size_t band, Range cols, BandScratch scratch) const {
    if (b_.int8.bands) return b_.int8.bands->band(cols.begin, band);
    const Range depth = elements(band);
    const Matrix made{scratch.band, band_rows(depth.size()), kPanelCols};
    round_right(b_.plain.stored.empty() ? b_.packed->numbers(depth, cols, b_.backwards, scratch.unpacked)
                                        : b_.plain.slice(depth, cols),
                balance_at(b_.int8.balance, depth), made);
    return made;
  }

  void run_task(const PanelTask& task, BandScratch scratch) const {
    for (size_t band = bands_.begin; band < bands_.end; ++band) {
      const bool last = band + 1 == bands_.end;
      const BandProduct product{
          .left = left_band(band).from_row(task.rows.begin),
          .band = right_band(band, task.cols, scratch),
          .sums = {scratch.sums, task.rows.size(), kPanelCols},
          .first = band == bands_.begin,
          .c = last ? c_.slice_rows(task.rows).slice_cols(task.cols) : AnyOutput(),
          .epilogue = epilogue_.slice(task.rows, task.cols),
          .upcoming = last ? source_of(bands_.begin, task.next_cols) : source_of(band + 1, task.cols)};
      if constexpr (kArm) {
        (engine_ == Engine::kI8mm ? multiply_band_by_squares : multiply_band)(product);
      } else {
        (uses_onednn() ? onednn_multiply_band : multiply_band)(product);
      }
    }
  }

  Engine engine_;
  Factor a_;
  RightFactor b_;
  AnyOutput c_;
  Epilogue epilogue_;
  Range bands_;
  float* left_;
};

}  // namespace

size_t Int8Multiplication::left_size(Engine engine, size_t rows, size_t depth) {
  return round_up(std::min(rows, kSlabRows), kOneDnnRowGrain) * std::min(band_count(depth), kSlabBands) *
         (empty_band(engine).stride() + 1);
}

size_t Int8Multiplication::thread_size(size_t rows) {
  return BandScratch::kBandFloats + BandScratch::kUnpackedFloats + std::min(rows, kMostTaskRows) * kPanelCols;
}

void Int8Multiplication::run(const Threads& threads, float* left, Matrix scratch) const {
  for_slabs(product_, band_count(product_.a.cols()), kSlabBands,
            [&](const WholeProduct& slab, Range bands) { BandSlab(engine_, slab, bands, left).run(threads, scratch); });
}

}  // namespace stagecoach
