#pragma once

#include <map>

#include "data/containers/workbook/cell_text.h"
#include "data/containers/workbook/number_format.h"

namespace stagecoach {

/// What the sheets of an .xlsx file share, as ECMA-376 describes it.
class Workbook {
 public:
  struct Sheet {
    std::string name;
    std::string part;
    bool hidden = false;
  };

  /// Of sheets, styles or relations between parts.
  static constexpr size_t kMostListed = 100'000;

  Workbook(const fs::path& path, size_t most_text_bytes);

  ZipFile& zip() { return zip_; }
  /// Those that have cells, and not just a chart.
  const std::vector<Sheet>& sheets() const { return sheets_; }
  /// Otherwise day 1 is 1 January 1900.
  bool counts_from_1904() const { return counts_from_1904_; }
  const NumberFormat& format_of(size_t style) const;
  std::string shared_string(size_t index);

 private:
  void read_styles(const std::string& part);

  ZipFile zip_;
  std::vector<Sheet> sheets_;
  bool counts_from_1904_ = false;
  /// Each style's key in `formats_`.
  std::vector<size_t> styles_;
  std::map<size_t, NumberFormat> formats_;
  std::optional<SharedStrings> strings_;
};

}  // namespace stagecoach
