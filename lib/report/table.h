#pragma once

#include <string>
#include <vector>

namespace stagecoach {

/// Aligned columns for a terminal. A column whose first cell under the heading starts with a digit is set right.
class Table {
 public:
  explicit Table(std::vector<std::string> headings) : rows_{std::move(headings)} {}

  void add(std::vector<std::string> cells) { rows_.push_back(std::move(cells)); }
  /// Whole lines, indented by two spaces.
  std::string text() const;

 private:
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace stagecoach
