#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/numbers.h"

namespace stagecoach {

/// A value over the steps of a run, in bounded memory. Neighbouring steps share a bin, which keeps their extremes.
class Curve {
 public:
  static constexpr size_t kMostBins = 400;

  struct Bin {
    double step = 0;
    double mean = 0;
    double least = 0;
    double most = 0;
    size_t count = 0;
  };

  explicit Curve(size_t last_step) : bin_steps_(ceil_div(last_step + 1, kMostBins)) {}

  /// Steps must ascend. A value that is not finite has no place on a chart, and is left out.
  void add(size_t step, double value) {
    if (!std::isfinite(value)) return;
    if (step >= bin_end_) {
      bins_.push_back({.least = value, .most = value});
      bin_end_ = round_up(step + 1, bin_steps_);
    }
    Bin& bin = bins_.back();
    ++bin.count;
    bin.step += ratio(static_cast<double>(step) - bin.step, bin.count);
    bin.mean += ratio(value - bin.mean, bin.count);
    bin.least = std::min(bin.least, value);
    bin.most = std::max(bin.most, value);
  }

  const std::vector<Bin>& bins() const { return bins_; }

 private:
  size_t bin_steps_;
  size_t bin_end_ = 0;
  std::vector<Bin> bins_;
};

}  // namespace stagecoach
