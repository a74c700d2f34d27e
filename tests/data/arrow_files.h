#pragma once

#include <arrow/api.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/writer.h>
#include <parquet/arrow/writer.h>
#include <parquet/exception.h>

#include "workbooks.h"

namespace stagecoach::test {

/// The first row has the names. An empty cell is a null.
inline std::shared_ptr<arrow::Table> arrow_table_of(const Table& table) {
  arrow::FieldVector fields;
  arrow::ArrayVector columns;
  for (size_t column = 0; column < table.front().size(); ++column) {
    arrow::StringBuilder cells;
    for (size_t row = 1; row < table.size(); ++row) {
      const std::string& cell = table[row][column];
      PARQUET_THROW_NOT_OK(cell.empty() ? cells.AppendNull() : cells.Append(cell));
    }
    fields.push_back(arrow::field(table.front()[column], arrow::utf8()));
    columns.push_back(cells.Finish().ValueOrDie());
  }
  return arrow::Table::Make(arrow::schema(fields), columns);
}

inline constexpr std::int64_t kRowsInGroup = 7;

inline std::string parquet_of(const Table& table) {
  const auto output = arrow::io::BufferOutputStream::Create().ValueOrDie();
  PARQUET_THROW_NOT_OK(
      parquet::arrow::WriteTable(*arrow_table_of(table), arrow::default_memory_pool(), output, kRowsInGroup));
  return output->Finish().ValueOrDie()->ToString();
}

inline std::string arrow_stream_of(const Table& table) {
  const std::shared_ptr<arrow::Table> columns = arrow_table_of(table);
  const auto output = arrow::io::BufferOutputStream::Create().ValueOrDie();
  const auto writer = arrow::ipc::MakeStreamWriter(output, columns->schema()).ValueOrDie();
  PARQUET_THROW_NOT_OK(writer->WriteTable(*columns, kRowsInGroup));
  PARQUET_THROW_NOT_OK(writer->Close());
  return output->Finish().ValueOrDie()->ToString();
}

}  // namespace stagecoach::test
