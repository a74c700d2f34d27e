#pragma once

#include <string>

#include "base/file.h"

namespace stagecoach {

/// Appends many short texts to a file, in few writes and bounded memory.
class TextWriter {
 public:
  /// `file` must outlive the writer.
  explicit TextWriter(File& file) : file_(file) {}

  void write(std::string_view text) {
    held_ += text;
    if (held_.size() >= 64 * kKiB) flush();
  }

  /// Must follow the last `write`. A destructor could not report a full disk.
  void flush() {
    file_.append(held_);
    held_.clear();
  }

 private:
  File& file_;
  std::string held_;
};

}  // namespace stagecoach
