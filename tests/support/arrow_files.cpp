#include "support/arrow_files.h"

#include <arrow/api.h>
#include <arrow/extension/json.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/writer.h>
#include <parquet/arrow/writer.h>
#include <parquet/exception.h>

namespace stagecoach::test {
namespace {

std::shared_ptr<arrow::Table> arrow_table_of(const std::vector<std::vector<std::string>>& table, size_t json_columns) {
  arrow::FieldVector fields;
  arrow::ArrayVector columns;
  for (size_t column = 0; column < table.front().size(); ++column) {
    arrow::StringBuilder cells;
    for (size_t row = 1; row < table.size(); ++row) {
      const std::string& cell = table[row][column];
      PARQUET_THROW_NOT_OK(cell.empty() ? cells.AppendNull() : cells.Append(cell));
    }
    std::shared_ptr<arrow::Array> array = cells.Finish().ValueOrDie();
    if (column < json_columns) array = arrow::ExtensionType::WrapArray(arrow::extension::json(), array);
    fields.push_back(arrow::field(table.front()[column], array->type()));
    columns.push_back(array);
  }
  return arrow::Table::Make(arrow::schema(fields), columns);
}

constexpr std::int64_t kRowsInGroup = 7;

}  // namespace

std::string parquet_of(const std::vector<std::vector<std::string>>& table, size_t json_columns) {
  const auto output = arrow::io::BufferOutputStream::Create().ValueOrDie();
  PARQUET_THROW_NOT_OK(parquet::arrow::WriteTable(*arrow_table_of(table, json_columns), arrow::default_memory_pool(),
                                                  output, kRowsInGroup));
  return output->Finish().ValueOrDie()->ToString();
}

std::string arrow_stream_of(const std::vector<std::vector<std::string>>& table, size_t json_columns) {
  const std::shared_ptr<arrow::Table> columns = arrow_table_of(table, json_columns);
  const auto output = arrow::io::BufferOutputStream::Create().ValueOrDie();
  const auto writer = arrow::ipc::MakeStreamWriter(output, columns->schema()).ValueOrDie();
  PARQUET_THROW_NOT_OK(writer->WriteTable(*columns, kRowsInGroup));
  PARQUET_THROW_NOT_OK(writer->Close());
  return output->Finish().ValueOrDie()->ToString();
}

}  // namespace stagecoach::test
