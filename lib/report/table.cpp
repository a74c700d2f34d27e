#include "report/table.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

namespace stagecoach {

std::string Table::text() const {
  std::vector<size_t> widths(rows_.front().size());
  for (const auto& row : rows_) {
    for (size_t col = 0; col < row.size(); ++col) widths[col] = std::max(widths[col], row[col].size());
  }
  const auto& sample = rows_[std::min<size_t>(1, rows_.size() - 1)];
  std::string text;
  for (const auto& row : rows_) {
    for (size_t col = 0; col < row.size(); ++col) {
      const bool number = std::isdigit(static_cast<unsigned char>(sample[col][0])) != 0;
      text += number ? fmt::format("  {:>{}}", row[col], widths[col]) : fmt::format("  {:<{}}", row[col], widths[col]);
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

}  // namespace stagecoach
