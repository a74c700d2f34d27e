#include <arrow/api.h>
#include <arrow/io/file.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <parquet/exception.h>
#include <unistd.h>

#include <cmath>

#include "base/byte_reader.h"
#include "base/error.h"
#include "base/units.h"
#include "data/containers/record_reader.h"
#include "text/unicode.h"

namespace stagecoach {
namespace {

constexpr std::int64_t kRowsAtOnce = 16;

/// Nulls stay only in fields that are passed on.
enum class Cells : std::uint8_t { kPlain, kWithNulls };

template <typename Array>
Value text_at(const arrow::Array& array, std::int64_t row) {
  const std::string_view text = static_cast<const Array&>(array).GetView(row);
  if (!is_utf8(text)) throw InputError("a cell is not UTF-8 text.");
  return text;
}

Value value_at(const arrow::Array& array, std::int64_t row, Cells values);

template <typename Array>
Value list_at(const arrow::Array& array, std::int64_t row, Cells values) {
  const std::shared_ptr<arrow::Array> all = static_cast<const Array&>(array).value_slice(row);
  List items;
  size_t bytes = 0;
  for (std::int64_t index = 0; index < all->length(); ++index) {
    require_value_bytes(bytes += sizeof(Value) + items.emplace_back(value_at(*all, index, values)).bytes());
  }
  return Value(std::move(items));
}

/// A column gives every object all the keys that any has, so there a null is an absent key, unless it is passed on.
void add_member(Dict& members, const Value& key, Value member, Cells values) {
  if (!member.is_none() || values == Cells::kWithNulls) set_member(members, key, std::move(member));
}

Value value_at(const arrow::Array& array, std::int64_t row, Cells values) {
  if (array.IsNull(row)) return nullptr;
  Dict members;
  switch (array.type_id()) {
    case arrow::Type::STRING:
    case arrow::Type::BINARY:
      return text_at<arrow::BinaryArray>(array, row);
    case arrow::Type::LARGE_STRING:
    case arrow::Type::LARGE_BINARY:
      return text_at<arrow::LargeBinaryArray>(array, row);
    case arrow::Type::BOOL:
      return static_cast<const arrow::BooleanArray&>(array).Value(row);
    case arrow::Type::LIST:
      return list_at<arrow::ListArray>(array, row, values);
    case arrow::Type::LARGE_LIST:
      return list_at<arrow::LargeListArray>(array, row, values);
    case arrow::Type::FIXED_SIZE_LIST:
      return list_at<arrow::FixedSizeListArray>(array, row, values);
    case arrow::Type::DICTIONARY: {
      const auto& coded = static_cast<const arrow::DictionaryArray&>(array);
      return value_at(*coded.dictionary(), coded.GetValueIndex(row), values);
    }
    case arrow::Type::EXTENSION:
      return value_at(*static_cast<const arrow::ExtensionArray&>(array).storage(), row, values);
    case arrow::Type::MAP: {
      const Value entries = list_at<arrow::MapArray>(array, row, values);
      for (const Value& entry : entries.list()) {
        if (entry.dict().size() == 2) add_member(members, entry.dict()[0].second, entry.dict()[1].second, values);
      }
      return Value(std::move(members));
    }
    case arrow::Type::STRUCT: {
      const auto& object = static_cast<const arrow::StructArray&>(array);
      for (int index = 0; index < object.num_fields(); ++index) {
        add_member(members, object.type()->field(index)->name(), value_at(*object.field(index), row, values), values);
      }
      return Value(std::move(members));
    }
    default:
      break;
  }
  PARQUET_ASSIGN_OR_THROW(const std::shared_ptr<arrow::Scalar> scalar, array.GetScalar(row));
  const std::string text = scalar->ToString();
  if (arrow::is_integer(array.type_id())) return parse_value(text, "a cell");
  if (!arrow::is_floating(array.type_id())) return text;
  const std::optional<double> number = parse_number(text);
  return number ? Value(*number) : Value(nullptr);
}

void add_leaves(const parquet::arrow::SchemaField& field, std::vector<int>& leaves) {
  if (field.is_leaf()) leaves.push_back(field.column_index);
  for (const parquet::arrow::SchemaField& child : field.children) add_leaves(child, leaves);
}

/// Parquet is read from its end, so a compressed file is unpacked to a temporary one.
File seekable(const fs::path& path) {
  ByteReader bytes(path);
  if (!bytes.compressed()) return File::open(path);
  File unpacked = File::temporary();
  for (std::string piece; bytes.read(piece); piece.clear()) unpacked.append(piece);
  return unpacked;
}

class ParquetRecords final : public RecordReader {
 public:
  explicit ParquetRecords(const RecordSource& source)
      : path_(source.path), reading_(source.reading), file_(seekable(source.path)) {
    guarded([&] { open(source.filter); });
  }

  bool read(Record& record) override {
    while (!batch_ || row_ == batch_->num_rows()) {
      guarded([&] { PARQUET_THROW_NOT_OK(batches_->ReadNext(&batch_)); });
      row_ = 0;
      if (!batch_) return false;
    }
    record.place = fmt::format("{}, row {}", path_.string(), ++rows_);
    guarded([&] {
      at_place(record.place, [&] {
        record.fields = fields_at(Cells::kPlain);
        if (reading_.asking) record.written = fields_at(Cells::kWithNulls);
      });
    });
    ++row_;
    require_modest_swelling(path_, file_.size(), unpacked_ += record.fields.bytes());
    return true;
  }

 private:
  Value fields_at(Cells values) const {
    Dict members;
    for (int index = 0; index < batch_->num_columns(); ++index) {
      add_member(members, batch_->column_name(index), value_at(*batch_->column(index), row_, values), values);
    }
    Value fields(std::move(members));
    if (fields.bytes() <= reading_.most_record_bytes) return fields;
    throw InputError("it is larger than the limit of {}. {}.", format_bytes(reading_.most_record_bytes),
                     reading_.too_large_remedy);
  }

  void guarded(FunctionRef<void()> work) const {
    try {
      work();
    } catch (const parquet::ParquetException& error) {
      throw InputError("{} cannot be read as Parquet: {:.300}", path_.string(), error.what());
    }
  }

  void open(FieldFilter& filter) {
    // Both keep it from holding a whole row group.
    parquet::ReaderProperties streaming(arrow::system_memory_pool());
    streaming.enable_buffered_stream();
    parquet::ArrowReaderProperties batching;
    batching.set_pre_buffer(false);
    batching.set_batch_size(reading_.asking ? 1 : kRowsAtOnce);

    PARQUET_ASSIGN_OR_THROW(const auto input, arrow::io::ReadableFile::Open(dup(file_.descriptor())));
    parquet::arrow::FileReaderBuilder builder;
    PARQUET_THROW_NOT_OK(builder.Open(input, streaming));
    PARQUET_THROW_NOT_OK(builder.memory_pool(arrow::system_memory_pool())->properties(batching)->Build(&reader_));

    std::vector<int> leaves;
    for (const parquet::arrow::SchemaField& column : reader_->manifest().schema_fields) {
      filter.sees(column.field->name());
      if (reading_.asking || filter.wants(column.field->name())) add_leaves(column, leaves);
    }
    const std::shared_ptr<parquet::FileMetaData> metadata = reader_->parquet_reader()->metadata();
    std::vector<int> groups;
    size_t stated = 0;
    for (int group = 0; group < metadata->num_row_groups(); ++group) {
      groups.push_back(group);
      for (const int leaf : leaves) {
        const auto bytes = static_cast<size_t>(metadata->RowGroup(group)->ColumnChunk(leaf)->total_uncompressed_size());
        require_modest_swelling(path_, file_.size(), stated += bytes);
      }
    }
    PARQUET_ASSIGN_OR_THROW(batches_, reader_->GetRecordBatchReader(groups, leaves));
  }

  fs::path path_;
  const Reading& reading_;
  File file_;
  std::unique_ptr<parquet::arrow::FileReader> reader_;
  std::unique_ptr<arrow::RecordBatchReader> batches_;
  std::shared_ptr<arrow::RecordBatch> batch_;
  std::int64_t row_ = 0;
  size_t rows_ = 0;
  size_t unpacked_ = 0;
};

}  // namespace

std::unique_ptr<RecordReader> open_parquet(const RecordSource& source) {
  return std::make_unique<ParquetRecords>(source);
}

}  // namespace stagecoach
