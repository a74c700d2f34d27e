#pragma once

#include <memory>

#include "base/file.h"

namespace stagecoach {

/// What a compressed file holds may be so much, and so many times the bytes of it that have been read.
inline constexpr size_t kFreeUnpackedBytes = 64 * kMiB;
inline constexpr size_t kMostSwelling = 500;

/// Throws an `InputError` past that limit.
void require_modest_swelling(const fs::path& path, size_t packed, size_t unpacked);

/// A file's bytes from its start, unpacked if it is gzip or zstd, of any number of members or frames.
/// One that is cut or damaged is an `InputError`.
class ByteReader {
 public:
  class Codec;

  explicit ByteReader(const fs::path& path);
  ByteReader(ByteReader&&) noexcept;
  ~ByteReader();

  bool compressed() const { return codec_ != nullptr; }
  /// Appends up to 1 MiB. False at the end.
  bool read(std::string& bytes);

 private:
  std::string read_raw();

  File file_;
  size_t offset_ = 0;
  std::unique_ptr<Codec> codec_;
  std::string packed_;
  size_t used_ = 0;
  size_t unpacked_ = 0;
  bool at_frame_end_ = false;
};

/// For a format that is read from its end: the file, or if it is compressed a temporary one with its contents.
File open_unpacked(const fs::path& path);

}  // namespace stagecoach
