#include <utility>

#include "base/error.h"
#include "base/strings.h"
#include "data/containers/data_text.h"
#include "data/containers/record_reader.h"

namespace stagecoach {
namespace {

class LineRecords final : public RecordReader {
 public:
  explicit LineRecords(const RecordSource& source) : path_(source.path), text_(source.path, source.reading) {
    source.filter.sees("prompt");
  }

  bool read(Record& record) override {
    while (more_ || start_ < held_.size()) {
      record.place = fmt::format("{}, line {}", path_.string(), ++number_);
      std::string_view line = next_line();
      if (line.ends_with('\r')) line.remove_suffix(1);
      if (trim(line).empty()) continue;
      record.fields = record.written = Value(Dict{{"prompt", line}});
      return true;
    }
    return false;
  }

 private:
  std::string_view next_line() {
    size_t end = held_.find('\n', start_);
    while (end == std::string::npos && more_) {
      held_.erase(0, std::exchange(start_, 0));
      const size_t searched = held_.size();
      text_.require_record_bytes(searched, number_);
      more_ = text_.read(held_);
      end = held_.find('\n', searched);
    }
    end = std::min(end, held_.size());
    const size_t first = std::exchange(start_, end + 1);
    return std::string_view(held_).substr(first, end - first);
  }

  const fs::path& path_;
  DataText text_;
  std::string held_;
  size_t start_ = 0;
  size_t number_ = 0;
  bool more_ = true;
};

}  // namespace

std::unique_ptr<RecordReader> open_lines(const RecordSource& source) { return std::make_unique<LineRecords>(source); }

}  // namespace stagecoach
