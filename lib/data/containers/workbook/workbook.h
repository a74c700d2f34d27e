#pragma once

#include <map>

#include "data/containers/workbook/cell_text.h"
#include "data/containers/workbook/number_format.h"

namespace stagecoach {

/// Both count from 1.
struct CellPlace {
  size_t column = 0;
  size_t row = 0;

  /// Of a reference such as "B7". What that lacks is 0.
  static CellPlace of(std::string_view reference);
  bool operator<(const CellPlace& other) const { return std::pair(column, row) < std::pair(other.column, other.row); }
};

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
  /// The program that wrote it computes no formulas.
  bool awaits_calculation() const { return awaits_calculation_; }
  const NumberFormat& format_of(size_t style) const;
  std::string shared_string(size_t index);
  /// The last row of the merged range whose first column has that cell, or else its own row. Those ranges are listed at
  /// a sheet's end, so the first call for a sheet reads all of it.
  size_t last_row_of(const std::string& part, CellPlace place);

 private:
  void read_styles(const std::string& part);

  ZipFile zip_;
  std::vector<Sheet> sheets_;
  bool counts_from_1904_ = false;
  bool awaits_calculation_ = false;
  /// For each sheet's part: where its merged ranges start, and their last rows.
  std::map<std::string, std::map<CellPlace, size_t>> merged_;
  /// Each style's key in `formats_`.
  std::vector<size_t> styles_;
  std::map<size_t, NumberFormat> formats_;
  std::optional<SharedStrings> strings_;
};

}  // namespace stagecoach
