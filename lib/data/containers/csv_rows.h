#pragma once

#include <memory>

#include "data/containers/data_text.h"

struct csv_parser;

namespace stagecoach {

struct CsvRow {
  size_t line = 0;
  /// Without the empty ones at its end.
  std::vector<std::string> cells;
  /// The rows that were skipped just before it: how many had only empty cells, the line of the first of those, and
  /// whether any was a blank line.
  size_t empty_rows = 0;
  size_t first_empty_line = 0;
  bool after_blank_line = false;
};

/// The rows of a CSV file that are not empty.
class CsvRows {
 public:
  static constexpr size_t kMostCells = 16'384;

  /// With `padded`, the spaces around a cell are no part of it.
  CsvRows(const fs::path& path, const Reading& reading, char delimiter, bool padded = false);
  CsvRows(const CsvRows&) = delete;
  CsvRows& operator=(const CsvRows&) = delete;
  ~CsvRows();

  /// False at the end of the file.
  bool read(CsvRow& row);

 private:
  static void take_cell(void* bytes, size_t count, void* self);
  static void end_row(int terminator, void* self);
  void feed(std::string_view bytes);
  [[noreturn]] void refuse(std::string_view problem) const;

  fs::path path_;
  DataText text_;
  std::unique_ptr<csv_parser> parser_;
  CsvRow row_;
  size_t cells_ = 0;
  bool ended_ = false;
};

}  // namespace stagecoach
