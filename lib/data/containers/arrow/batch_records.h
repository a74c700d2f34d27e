#pragma once

#include <arrow/api.h>
#include <arrow/io/interfaces.h>

#include "data/containers/record_reader.h"

namespace stagecoach {

/// The rows of Arrow's record batches, which a subclass takes from its file.
class BatchRecords : public RecordReader {
 public:
  bool read(Record& record) final;

 protected:
  /// `format` names the container in messages.
  BatchRecords(const RecordSource& source, std::string_view format);

  /// Null after the last.
  virtual std::shared_ptr<arrow::RecordBatch> next_batch() = 0;

  /// Turns Arrow's exceptions into an `InputError`.
  void guarded(FunctionRef<void()> work) const;
  bool keeps(const std::string& column) const { return source_.reading.asking || source_.filter.wants(column); }
  const RecordSource& source() const { return source_; }
  const File& file() const { return file_; }
  std::shared_ptr<arrow::io::RandomAccessFile> open_input();
  /// It refuses more than the file may swell to.
  arrow::MemoryPool* pool() { return &pool_; }

 private:
  Value fields_at(bool as_written) const;

  RecordSource source_;
  std::string_view format_;
  File file_;
  arrow::ProxyMemoryPool counted_{arrow::system_memory_pool()};
  arrow::CappedMemoryPool pool_;
  std::shared_ptr<arrow::RecordBatch> batch_;
  std::int64_t row_ = 0;
  size_t rows_ = 0;
  size_t unpacked_ = 0;
};

}  // namespace stagecoach
