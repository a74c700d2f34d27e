#include "data/containers/arrow/batch_records.h"

#include <arrow/io/file.h>
#include <parquet/exception.h>
#include <unistd.h>

#include "base/byte_reader.h"
#include "base/error.h"
#include "base/strings.h"
#include "base/units.h"
#include "text/unicode.h"

namespace stagecoach {
namespace {

/// A column gives every object all the keys that any has, so a null in it may be a value or an absent key.
enum class Cells : std::uint8_t {
  /// In turns and tools, whose objects differ from row to row, it is an absent key.
  kPadded,
  /// In any other object, such as an answer, it is a value.
  kExact,
  /// Fields that are passed on keep all their nulls.
  kAsWritten
};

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

void add_member(Dict& members, const Value& key, Value member, Cells values) {
  if (!member.is_none() || values != Cells::kPadded) set_member(members, key, std::move(member));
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
    case arrow::Type::STRING_VIEW:
    case arrow::Type::BINARY_VIEW:
      return text_at<arrow::BinaryViewArray>(array, row);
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
    case arrow::Type::EXTENSION: {
      const auto& extended = static_cast<const arrow::ExtensionArray&>(array);
      const Value stored = value_at(*extended.storage(), row, values);
      return extended.extension_type()->extension_name() == "arrow.json" ? parse_value(stored.string(), "a JSON cell")
                                                                         : stored;
    }
    case arrow::Type::MAP: {
      const Value entries = list_at<arrow::MapArray>(array, row, values);
      for (const Value& entry : entries.list()) {
        if (entry.dict().size() == 2) add_member(members, entry.dict()[0].second, entry.dict()[1].second, values);
      }
      return Value(std::move(members));
    }
    case arrow::Type::STRUCT: {
      const auto& object = static_cast<const arrow::StructArray&>(array);
      const auto has = [&](const char* name) { return object.struct_type()->GetFieldIndex(name) >= 0; };
      if (values == Cells::kExact &&
          ((has("role") && has("content")) || (has("from") && has("value")) || has("tools"))) {
        values = Cells::kPadded;
      }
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

}  // namespace

BatchRecords::BatchRecords(const RecordSource& source, std::string_view format)
    : source_(source),
      format_(format),
      file_(open_unpacked(source.path)),
      pool_(&counted_, static_cast<std::int64_t>(kFreeUnpackedBytes + kMostSwelling * file_.size())) {}

std::shared_ptr<arrow::io::RandomAccessFile> BatchRecords::open_input() {
  // Not from `pool`, which a thread of Arrow's could outlive with what it has read. That is at most the file's size.
  PARQUET_ASSIGN_OR_THROW(auto input, arrow::io::ReadableFile::Open(dup(file_.descriptor())));
  PARQUET_THROW_NOT_OK(input->Seek(0));
  return input;
}

void BatchRecords::guarded(FunctionRef<void()> work) const {
  try {
    work();
  } catch (const parquet::ParquetException& error) {
    throw InputError("{} cannot be read as {}: {:.300}", source_.path.string(), format_, error.what());
  }
}

bool BatchRecords::read(Record& record) {
  while (!batch_ || row_ == batch_->num_rows()) {
    guarded([&] {
      batch_.reset();
      batch_ = next_batch();
      if (batch_) PARQUET_THROW_NOT_OK(batch_->ValidateFull());
    });
    row_ = 0;
    if (!batch_) return false;
  }
  record.place = fmt::format("{}, row {}", source_.path.string(), ++rows_);
  guarded([&] {
    at_place(record.place, [&] {
      record.fields = without_nulls(fields_at(false));
      if (source_.reading.asking) record.written = fields_at(true);
    });
  });
  ++row_;
  require_modest_swelling(source_.path, file_.size(), unpacked_ += record.fields.bytes());
  return true;
}

Value BatchRecords::fields_at(bool as_written) const {
  Dict members;
  for (int index = 0; index < batch_->num_columns(); ++index) {
    const std::string& name = batch_->column_name(index);
    if (!keeps(name)) continue;
    const bool of_tools = lower_case(name) == "tools" || lower_case(name) == "functions";
    const Cells cells = as_written ? Cells::kAsWritten : of_tools ? Cells::kPadded : Cells::kExact;
    set_member(members, name, value_at(*batch_->column(index), row_, cells));
  }
  Value fields(std::move(members));
  const Reading& reading = source_.reading;
  if (fields.bytes() <= reading.most_record_bytes) return fields;
  throw InputError("it is larger than the limit of {}. {}.", format_bytes(reading.most_record_bytes),
                   reading.too_large_remedy);
}

}  // namespace stagecoach
