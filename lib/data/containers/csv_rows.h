#pragma once

#include <memory>

#include "data/containers/data_text.h"
#include "data/containers/table_rows.h"

struct csv_parser;

namespace stagecoach {

class CsvRows final : public TableRows {
 public:
  /// With `padded`, the spaces around a cell are no part of it.
  CsvRows(const fs::path& path, const Reading& reading, char delimiter, bool padded = false);
  CsvRows(const CsvRows&) = delete;
  CsvRows& operator=(const CsvRows&) = delete;
  ~CsvRows() override;

  bool read(TableRow& row) override;
  std::string place_of(size_t line) const override;
  bool is_delimited() const override { return true; }

 private:
  static void take_cell(void* bytes, size_t count, void* self);
  static void end_row(int terminator, void* self);
  void feed(std::string_view bytes);
  [[noreturn]] void refuse(std::string_view problem) const;

  fs::path path_;
  DataText text_;
  std::unique_ptr<csv_parser> parser_;
  TableRow row_;
  size_t cells_ = 0;
  bool ended_ = false;
};

}  // namespace stagecoach
