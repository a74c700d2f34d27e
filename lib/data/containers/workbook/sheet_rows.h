#pragma once

#include "data/containers/table_rows.h"
#include "data/containers/workbook/workbook.h"

namespace stagecoach {

/// The rows of one sheet. Each cell is the text that a spreadsheet program shows.
class SheetRows final : public TableRows, private XmlPart {
 public:
  static constexpr size_t kMostRows = 1'048'576;

  /// `reading` must outlive it.
  SheetRows(Workbook& book, const Workbook::Sheet& sheet, const Reading& reading);

  bool read(TableRow& row) override;
  std::string place_of(size_t line) const override;
  bool is_delimited() const override { return false; }

 private:
  struct Cell {
    /// As the attribute "t" has it.
    std::string type;
    size_t style = 0;
    bool has_formula = false;
  };

  void start(std::string_view name, XmlAttributes attributes) override;
  void end(std::string_view name) override;
  void text(std::string_view piece) override;

  void start_row(std::string_view number);
  /// `reference` is such as "B7".
  void start_cell(std::string_view reference);
  void end_cell();
  /// A cell that is merged over several rows shows its text in each.
  void continue_merged_cells();
  std::string shown(const std::string& value);
  [[noreturn]] void refuse_size() const;

  Workbook& book_;
  std::string part_;
  std::string name_;
  const Reading& reading_;
  CellText text_;
  Cell cell_;
  TableRow row_;
  /// The last that was read.
  TableRow above_;
  /// So many of the row's columns have begun.
  size_t columns_ = 0;
  size_t row_bytes_ = 0;
};

}  // namespace stagecoach
