#include <arrow/ipc/reader.h>
#include <parquet/exception.h>

#include <array>

#include "data/containers/arrow/batch_records.h"

namespace stagecoach {
namespace {

/// `datasets` saves a stream. A Feather file has an index at its end, and starts with a mark.
class ArrowRecords final : public BatchRecords {
 public:
  explicit ArrowRecords(const RecordSource& source) : BatchRecords(source, "Arrow") {
    guarded([&] { open(); });
  }

 private:
  void open() {
    arrow::ipc::IpcReadOptions options = arrow::ipc::IpcReadOptions::Defaults();
    options.memory_pool = pool();
    options.use_threads = false;
    std::array<char, 6> mark{};
    file().read_some(0, std::as_writable_bytes(std::span(mark)));
    if (std::string_view(mark.data(), mark.size()) == "ARROW1") {
      PARQUET_ASSIGN_OR_THROW(indexed_, arrow::ipc::RecordBatchFileReader::Open(open_input(), options));
    } else {
      PARQUET_ASSIGN_OR_THROW(stream_, arrow::ipc::RecordBatchStreamReader::Open(open_input(), options));
    }
    for (const std::string& name : (indexed_ ? indexed_->schema() : stream_->schema())->field_names()) {
      source().filter.sees(name);
    }
  }

  std::shared_ptr<arrow::RecordBatch> next_batch() override {
    if (indexed_ && batches_read_ == indexed_->num_record_batches()) return nullptr;
    PARQUET_ASSIGN_OR_THROW(auto batch, indexed_ ? indexed_->ReadRecordBatch(batches_read_++) : stream_->Next());
    return batch;
  }

  // One of the two.
  std::shared_ptr<arrow::ipc::RecordBatchFileReader> indexed_;
  std::shared_ptr<arrow::RecordBatchReader> stream_;
  int batches_read_ = 0;
};

}  // namespace

std::unique_ptr<RecordReader> open_arrow(const RecordSource& source) { return std::make_unique<ArrowRecords>(source); }

}  // namespace stagecoach
