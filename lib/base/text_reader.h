#pragma once

#include <iconv.h>

#include <string>

#include "base/byte_reader.h"

namespace stagecoach {

/// Reads a text file as UTF-8, a piece at a time. A byte-order mark names the encoding, and is dropped; line ends stay
/// as they are. Bytes that are not of the encoding are an `InputError` that names the line and the offset.
class TextReader {
 public:
  /// `encoding` is for a file without a mark: any that `iconv` knows, or empty for UTF-8. `remedy` ends that error.
  explicit TextReader(const fs::path& path, std::string encoding = "",
                      std::string_view remedy = "Save the file as UTF-8");

  /// Appends the next piece, about 1 MiB of whole characters. False at the end of the file.
  bool read(std::string& text);

 private:
  fs::path path_;
  ByteReader bytes_;
  std::string encoding_;
  std::string remedy_;
  std::unique_ptr<std::remove_pointer_t<iconv_t>, int (*)(iconv_t)> decoder_{nullptr, iconv_close};
  /// Read, but not yet decoded, from `offset_` on.
  std::string raw_;
  size_t offset_ = 0;
  size_t line_ = 1;
};

/// Whether `iconv` can read it.
bool is_encoding(const std::string& name);

/// A whole text file, as `TextReader` reads it. One that is larger than `limit` is refused.
std::string read_text(const fs::path& path, size_t limit);

}  // namespace stagecoach
