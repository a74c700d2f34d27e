#include "data/containers/data_text.h"

#include <array>
#include <utility>

#include "base/error.h"
#include "base/strings.h"
#include "base/units.h"

namespace stagecoach {

DataText::DataText(const fs::path& path, const Reading& reading)
    : path_(path),
      reader_(path, reading.encoding,
              "Name the file's encoding with --encoding, such as windows-1252, or save it as UTF-8"),
      most_record_bytes_(reading.most_record_bytes),
      too_large_remedy_(reading.too_large_remedy),
      plain_newlines_(reading.plain_newlines),
      refuses_zeros_(reading.encoding.empty() && reading.format != DataFormat::kText) {}

bool DataText::read(std::string& text) {
  std::string piece;
  if (!reader_.read(piece)) return false;
  // UTF-16 without a mark, and token ids, can be valid UTF-8.
  if (std::exchange(refuses_zeros_, false) &&
      static_cast<size_t>(std::ranges::count(piece, '\0')) > piece.size() / 16) {
    throw InputError(
        "{} is full of zero bytes, so it is not UTF-8 text. Name its encoding with --encoding, such as "
        "UTF-16LE, or give --data-format tokens.",
        path_.string());
  }
  if (plain_newlines_) {
    const size_t rest_of_pair = std::exchange(read_return_, piece.back() == '\r') && piece[0] == '\n' ? 1 : 0;
    piece = replace_all(replace_all(std::string_view(piece).substr(rest_of_pair), "\r\n", "\n"), "\r", "\n");
  }
  text += piece;
  return true;
}

std::string_view DataText::ahead() {
  for (bool more = true; more && used_ == piece_.size(); more = read(piece_)) piece_.clear(), used_ = 0;
  return std::string_view(piece_).substr(used_);
}

void DataText::skip(size_t count) {
  for (const char byte : std::string_view(piece_).substr(used_, count)) {
    line_ += byte == '\r' || (byte == '\n' && !took_return_) ? 1 : 0;
    took_return_ = byte == '\r';
  }
  used_ += count;
}

void DataText::require_record_bytes(size_t bytes, size_t first_line) const {
  if (bytes <= most_record_bytes_) return;
  throw InputError("{}, line {}: the line is longer than the limit of {} for a record. {}.", path_.string(), first_line,
                   format_bytes(most_record_bytes_), too_large_remedy_);
}

void DataText::take(size_t count, std::string& record, size_t first_line) {
  require_record_bytes(record.size() + count, first_line);
  record.append(piece_, used_, count);
  skip(count);
}

}  // namespace stagecoach
