#include "data/containers/workbook/sheet_rows.h"

#include <utility>

#include "base/error.h"
#include "base/strings.h"
#include "base/units.h"

namespace stagecoach {

SheetRows::SheetRows(Workbook& book, const Workbook::Sheet& sheet, const Reading& reading)
    : XmlPart(book.zip(), sheet.part),
      book_(book),
      part_(sheet.part),
      name_(book.sheets().size() > 1 ? fmt::format("{}, sheet {:.60}", book.zip().path().string(), to_json(sheet.name))
                                     : book.zip().path().string()),
      reading_(reading),
      text_(reading.most_record_bytes) {}

std::string SheetRows::place_of(size_t line) const { return fmt::format("{}, row {}", name_, line); }

void SheetRows::refuse_size() const {
  throw InputError("{}: the row is larger than the limit of {} for a record. {}.", place_of(row_.line),
                   format_bytes(reading_.most_record_bytes), reading_.too_large_remedy);
}

bool SheetRows::read(TableRow& row) {
  if (!parse()) return false;
  continue_merged_cells();
  row_.first_empty_line = above_.line + 1;
  row_.empty_rows = row_.line - std::min(row_.line, row_.first_empty_line);
  above_ = row_;
  row = std::exchange(row_, {above_.line, {}});
  return true;
}

void SheetRows::continue_merged_cells() {
  for (size_t index = 0; index < above_.cells.size(); ++index) {
    const bool is_gap = !above_.cells[index].empty() && (index >= row_.cells.size() || row_.cells[index].empty());
    if (!is_gap || book_.last_row_of(part_, {index + 1, above_.line}) < row_.line) continue;
    zip().count(above_.cells[index].size() +
                (index + 1 - std::min(index + 1, row_.cells.size())) * sizeof(std::string));
    row_.cells.resize(std::max(row_.cells.size(), index + 1));
    row_.cells[index] = above_.cells[index];
    if (std::ranges::binary_search(above_.without_value, index)) {
      row_.without_value.insert(std::ranges::upper_bound(row_.without_value, index), index);
    }
  }
}

void SheetRows::start(std::string_view name, XmlAttributes attributes) {
  text_.start(name);
  if (name == "row") start_row(attributes["r"]);
  if (name == "f") cell_.has_formula = true;
  if (name != "c") return;
  start_cell(attributes["r"]);
  cell_ = {std::string(attributes["t"]), parse_count(attributes["s"]).value_or(0)};
}

void SheetRows::start_row(std::string_view number) {
  const size_t line = number.empty() ? row_.line + 1 : parse_count(number).value_or(0);
  if (line <= row_.line) refuse("has its rows out of order");
  if (line > kMostRows) refuse(fmt::format("has more than the limit of {} rows", format_count(kMostRows)));
  row_ = {line, {}};
  columns_ = row_bytes_ = 0;
}

void SheetRows::start_cell(std::string_view reference) {
  size_t column = CellPlace::of(reference).column;
  if (column == 0) column = columns_ + 1;
  if (column <= columns_) refuse("has its cells out of order");
  if (column > kMostCells) refuse(fmt::format("has more than the limit of {} columns", format_count(kMostCells)));
  columns_ = column;
  text_.take();
}

void SheetRows::text(std::string_view piece) {
  if (!text_.add(piece)) refuse_size();
}

void SheetRows::end(std::string_view name) {
  text_.end(name);
  if (name == "c" && columns_ > 0) end_cell();
  if (name == "row" && !row_.is_blank()) pause();
}

void SheetRows::end_cell() {
  const std::string value = text_.take();
  // A formula whose result is empty text says so by its type. XlsxWriter stores 0 for any.
  const bool uncomputed =
      cell_.has_formula && cell_.type != "str" && (value.empty() || (value == "0" && book_.awaits_calculation()));
  if (uncomputed || cell_.type == "e") row_.without_value.push_back(columns_ - 1);
  std::string cell = uncomputed ? "=" : value.empty() ? "" : shown(value);
  if (cell.empty()) return;
  if (reading_.plain_newlines) cell = replace_all(replace_all(cell, "\r\n", "\n"), "\r", "\n");
  // A short reference can stand for a long text, or for many empty cells before it.
  zip().count(cell.size() + (columns_ - std::min(columns_, row_.cells.size() + 1)) * sizeof(std::string));
  row_bytes_ += cell.size();
  if (row_bytes_ > reading_.most_record_bytes) refuse_size();
  row_.cells.resize(columns_);
  row_.cells.back() = std::move(cell);
}

std::string SheetRows::shown(const std::string& value) {
  const NumberFormat& format = book_.format_of(cell_.style);
  const std::string& type = cell_.type;
  if (type == "s") return format.show(book_.shared_string(parse_count(trim(value)).value_or(SIZE_MAX)));
  if (type == "str" || type == "inlineStr") return format.show(value);
  if (type == "b") return value == "0" || value == "false" ? "FALSE" : "TRUE";
  const std::optional<double> number = type == "d" ? serial_of_date(value) : parse_number(trim(value));
  return number ? format.show(*number, type != "d" && book_.counts_from_1904()) : value;
}

}  // namespace stagecoach
