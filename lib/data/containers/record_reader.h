#pragma once

#include <memory>

#include "data/reading.h"
#include "text/value.h"

namespace stagecoach {

/// A line, an item or a row.
struct Record {
  /// Such as "notes.csv, line 3".
  std::string place;
  /// An object of the wanted fields that are not null.
  Value fields;
  /// Each field is text, as in CSV, whatever it stands for.
  bool cells = false;
  /// Only for records that are to be answered: every field as the file has it, nulls and the digits of numbers
  /// included.
  Value written;
};

/// Which fields a reader keeps.
class FieldFilter {
 public:
  virtual ~FieldFilter() = default;
  virtual bool wants(std::string_view name) const = 0;
  /// Is told of every field or column that the file has.
  virtual void sees(const std::string& name) = 0;
};

/// Streams the records of a file. Any fault is an `InputError` that names the file and the place.
class RecordReader {
 public:
  virtual ~RecordReader() = default;
  /// False at the end of the file.
  virtual bool read(Record& record) = 0;
};

/// All must outlive the reader.
struct RecordSource {
  const fs::path& path;
  const Reading& reading;
  FieldFilter& filter;
  DataWarnings& warnings;
};

/// A record on each line; or else an array of them, which may be the only one in an object, or one after another
/// with any line breaks inside.
std::unique_ptr<RecordReader> open_json(const RecordSource& source, bool by_lines);
/// A "prompt" for each line of text that is not blank.
std::unique_ptr<RecordReader> open_lines(const RecordSource& source);
std::unique_ptr<RecordReader> open_parquet(const RecordSource& source);
/// Arrow's own format, as a stream or as a file.
std::unique_ptr<RecordReader> open_arrow(const RecordSource& source);
/// One sheet of an .xlsx file.
std::unique_ptr<RecordReader> open_workbook(const RecordSource& source);

struct CsvLayout {
  char delimiter = ',';
  /// How many rows come before the header.
  size_t titles = 0;
  /// The header has a space after every delimiter, so the cells' are no data either.
  bool padded = false;
};

/// By the delimiter that gives the likeliest header.
CsvLayout find_csv_layout(const RecordSource& source);
std::unique_ptr<RecordReader> open_csv(const RecordSource& source, const CsvLayout& layout);

}  // namespace stagecoach
