#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "report/html/curve.h"
#include "report/html/markup.h"

namespace stagecoach {

struct Series {
  std::string_view name;
  std::string_view colour;
  Curve curve;
  /// If so, it is read off a second axis on the right, on which 1 is 100%.
  bool is_share = false;
};

struct Chart {
  enum class Axis { kFitted, kFromZero, kCounts };

  std::string_view title;
  size_t last_step = 0;
  std::vector<Series> series;
  Axis axis = Axis::kFromZero;
  /// Across the page, or else across half of it.
  bool wide = false;
};

/// A card with a line for each series. Where steps share a bin, the line is their mean and a band shows their range.
std::string draw_chart(const Chart& chart);

}  // namespace stagecoach
