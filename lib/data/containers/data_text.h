#pragma once

#include "base/text_reader.h"
#include "data/reading.h"

namespace stagecoach {

/// The text of a data file, under `--encoding` and `--line-ends`.
class DataText {
 public:
  DataText(const fs::path& path, const Reading& reading);

  /// As `TextReader::read`.
  bool read(std::string& text);

  // For readers that go through it bit by bit.
  /// What has been read and not yet taken, after reading more if need be. Empty only at the end.
  std::string_view ahead();
  /// Takes so much of that, and adds it to `record`. Past the limit, that is an `InputError` that names `first_line`.
  void take(size_t count, std::string& record, size_t first_line);
  void skip(size_t count);
  /// Throws that error if a record has so many bytes.
  void require_record_bytes(size_t bytes, size_t first_line) const;
  /// Of what is next. Each of LF, CRLF and CR ends a line.
  size_t line() const { return line_; }

 private:
  fs::path path_;
  TextReader reader_;
  size_t most_record_bytes_;
  std::string_view too_large_remedy_;
  bool plain_newlines_;
  bool refuses_zeros_;
  /// Whether the last byte that was read, and that was taken, was a CR.
  bool read_return_ = false;
  bool took_return_ = false;
  std::string piece_;
  size_t used_ = 0;
  size_t line_ = 1;
};

}  // namespace stagecoach
