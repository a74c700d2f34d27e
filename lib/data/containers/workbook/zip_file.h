#pragma once

#include <memory>

#include "base/file.h"

struct archive;

namespace stagecoach {

/// A workbook's container. It holds all that is made from it to the limit of `require_modest_swelling`.
class ZipFile {
 public:
  static constexpr size_t kMostParts = 10'000;

  /// One that says that it unpacks past the limit is refused unread.
  explicit ZipFile(const fs::path& path);

  const fs::path& path() const { return path_; }
  /// Counts bytes that were unpacked, or made from those.
  void count(size_t bytes);
  [[noreturn]] void refuse(std::string_view problem) const;

 private:
  friend class ZipPart;

  fs::path path_;
  File file_;
  size_t stored_bytes_;
  size_t made_bytes_ = 0;
};

/// Streams one part. Several may be open at once.
class ZipPart {
 public:
  /// Names match in any letter case. A part that is missing is an `InputError`.
  ZipPart(ZipFile& zip, std::string_view name);
  ZipPart(const ZipPart&) = delete;
  ZipPart& operator=(const ZipPart&) = delete;

  /// Returns how much of `into` it has filled, which is 0 at the end.
  size_t read(std::span<char> into);

 private:
  friend class ZipFile;

  /// Before the first part.
  explicit ZipPart(ZipFile& zip);
  /// Moves on to the next part, and gives its name and stated size.
  std::optional<std::pair<std::string, size_t>> next();
  [[noreturn]] void fail() const;

  ZipFile& zip_;
  size_t offset_ = 0;
  std::string block_;
  std::unique_ptr<archive, int (*)(archive*)> archive_;
};

}  // namespace stagecoach
