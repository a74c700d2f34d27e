#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <parquet/exception.h>

#include "base/byte_reader.h"
#include "data/containers/arrow/batch_records.h"

namespace stagecoach {
namespace {

constexpr std::int64_t kRowsAtOnce = 16;

void add_leaves(const parquet::arrow::SchemaField& field, std::vector<int>& leaves) {
  if (field.is_leaf()) leaves.push_back(field.column_index);
  for (const parquet::arrow::SchemaField& child : field.children) add_leaves(child, leaves);
}

class ParquetRecords final : public BatchRecords {
 public:
  explicit ParquetRecords(const RecordSource& source) : BatchRecords(source, "Parquet") {
    guarded([&] { open(); });
  }

 private:
  std::shared_ptr<arrow::RecordBatch> next_batch() override {
    PARQUET_ASSIGN_OR_THROW(auto batch, batches_->Next());
    return batch;
  }

  void open() {
    // Both keep it from holding a whole row group.
    parquet::ReaderProperties streaming(pool());
    streaming.enable_buffered_stream();
    parquet::ArrowReaderProperties batching;
    batching.set_pre_buffer(false);
    batching.set_batch_size(source().reading.asking ? 1 : kRowsAtOnce);
    batching.set_arrow_extensions_enabled(true);

    parquet::arrow::FileReaderBuilder builder;
    PARQUET_THROW_NOT_OK(builder.Open(open_input(), streaming));
    PARQUET_THROW_NOT_OK(builder.memory_pool(pool())->properties(batching)->Build(&reader_));

    std::vector<int> leaves;
    for (const parquet::arrow::SchemaField& column : reader_->manifest().schema_fields) {
      source().filter.sees(column.field->name());
      if (keeps(column.field->name())) add_leaves(column, leaves);
    }
    const std::shared_ptr<parquet::FileMetaData> metadata = reader_->parquet_reader()->metadata();
    std::vector<int> groups;
    size_t stated = 0;
    for (int group = 0; group < metadata->num_row_groups(); ++group) {
      groups.push_back(group);
      for (const int leaf : leaves) {
        const auto bytes = static_cast<size_t>(metadata->RowGroup(group)->ColumnChunk(leaf)->total_uncompressed_size());
        require_modest_swelling(source().path, file().size(), stated += bytes);
      }
    }
    PARQUET_ASSIGN_OR_THROW(batches_, reader_->GetRecordBatchReader(groups, leaves));
  }

  std::unique_ptr<parquet::arrow::FileReader> reader_;
  std::unique_ptr<arrow::RecordBatchReader> batches_;
};

}  // namespace

std::unique_ptr<RecordReader> open_parquet(const RecordSource& source) {
  return std::make_unique<ParquetRecords>(source);
}

}  // namespace stagecoach
