#pragma once

#include "data/containers/record_reader.h"

// What CSV files and the sheets of a workbook share.

namespace stagecoach {

struct TableRow {
  size_t line = 0;
  /// Without the empty ones at its end.
  std::vector<std::string> cells;
  /// The rows that were skipped just before it: how many had only empty cells, the line of the first of those, and
  /// whether any was a blank line.
  size_t empty_rows = 0;
  size_t first_empty_line = 0;
  bool after_blank_line = false;
  /// The cells that show an error, and those whose formula has no result, which hold "=".
  std::vector<size_t> without_value{};
  /// The cells between its delimiters, if it has those, with the empty ones.
  size_t width = 0;

  bool is_blank() const {
    return std::ranges::all_of(
        cells, [](const std::string& cell) { return cell.find_first_not_of(" \t") == std::string::npos; });
  }
};

/// The rows of a table that are not empty.
class TableRows {
 public:
  static constexpr size_t kMostCells = 16'384;

  virtual ~TableRows() = default;

  /// False at the end of the table.
  virtual bool read(TableRow& row) = 0;
  /// Such as "notes.csv, line 3".
  virtual std::string place_of(size_t line) const = 0;
  /// Whether a stray delimiter can move a row's cells to other columns.
  virtual bool is_delimited() const = 0;
};

/// Appends the rows among which the header is looked for. Those before a fault stay.
void read_first_rows(TableRows& table, std::vector<TableRow>& rows);

/// A row that may be the header.
struct HeaderGuess {
  size_t index = 0;
  /// The names in it that are wanted, the rows that it has room for, and its cells. The greatest score wins.
  std::array<size_t, 3> score{};

  bool has_wanted_names() const { return score[0] > 0; }
};

/// The row from `first` on with the most names that are wanted. Where none has any, it is the first of the widest.
HeaderGuess guess_header(const std::vector<TableRow>& rows, size_t first, const FieldFilter& filter);

/// A record for each row under the header, which comes after so many `titles`.
std::unique_ptr<RecordReader> open_table(const RecordSource& source, std::unique_ptr<TableRows> rows, size_t titles);

}  // namespace stagecoach
