#pragma once

#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/text_reader.h"
#include "text/chat_template.h"

// JSON Lines files.

namespace stagecoach {

inline constexpr size_t kMostLineBytes = 64 * kMiB;

struct Line {
  size_t number = 0;  ///< from 1
  std::string text;
};

/// The lines of a text file that are not blank, however they end.
class LineReader {
 public:
  explicit LineReader(const fs::path& path) : path_(path), reader_(path) {}

  /// False at the end of the file. A line over `kMostLineBytes` is an `InputError`.
  bool read(Line& line);

 private:
  /// Whether there is a byte at `used_`, after reading more if need be.
  bool has_more();

  fs::path path_;
  TextReader reader_;
  std::string piece_;
  size_t used_ = 0;
  size_t lines_read_ = 0;
};

struct Document {
  std::string text;
};

struct Completion {
  std::string prompt;
  std::string completion;
};

using Chat = std::vector<Message>;
using Record = std::variant<Document, Completion, Chat>;

/// "notes.jsonl, line 3"
std::string place_of(const fs::path& path, const Line& line);

/// A record of the wrong shape is an `InputError` that names the file, the line and the key.
Record parse_record(const fs::path& path, const Line& line);

}  // namespace stagecoach
