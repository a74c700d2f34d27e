#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/function_ref.h"
#include "base/numbers.h"

namespace stagecoach {

namespace fs = std::filesystem;

/// Takes the bytes of a file, a piece at a time.
using ByteSink = FunctionRef<void(std::span<const std::byte>)>;

/// An open file. Reads use `pread`, never a mapping, because mapped pages count as resident memory.
/// A failed read is an `InputError` and a failed write an `Error`; both name the file and the cause.
class File {
 public:
  /// A regular file, to read.
  static File open(const fs::path& path);
  /// An empty file, to read and write; replaces an existing one.
  static File create(const fs::path& path);
  /// The same for a draft, which messages call by the name that it is to get.
  static File create_for(const fs::path& draft, const fs::path& name);
  /// A file to add to, made if it is missing.
  static File open_to_append(const fs::path& path);
  /// A file to write at chosen places, as it is.
  static File open_to_update(const fs::path& path);
  /// Standard output or standard error, if `path` is another name for it.
  static std::optional<File> standard_stream(const fs::path& path);
  /// A nameless file under $TMPDIR, or else /var/tmp, that vanishes when closed or when the process dies.
  static File temporary();
  /// Takes an exclusive lock on `path`, or returns nothing if another holds it. The lock lasts
  /// as long as the returned file, and ends with the process however it dies. On a file system without locks it
  /// succeeds, with a file that is not `locked`.
  static std::optional<File> try_lock(const fs::path& path);

  /// Whether some process holds that lock. Nothing on a file system without locks.
  static std::optional<bool> is_locked(const fs::path& path);

  File(File&& other) noexcept;
  File& operator=(File&& other) noexcept;
  ~File();

  const fs::path& path() const { return path_; }
  /// For a library that reads it. It stays this object's.
  int descriptor() const { return descriptor_; }
  bool locked() const { return locked_; }
  size_t size() const;

  /// Fills as much of `into` as the file has from `offset`, and returns that count.
  size_t read_some(size_t offset, std::span<std::byte> into) const;
  /// Fills all of `into`, or throws.
  void read(size_t offset, std::span<std::byte> into) const;

  void append(std::span<const std::byte> bytes);
  void append(std::string_view text) { append(std::as_bytes(std::span(text))); }
  /// Overwrites bytes in place, and leaves the place of the next `append` as it was.
  void write(size_t offset, std::span<const std::byte> bytes);
  void sync();

 private:
  File(int descriptor, fs::path path) : descriptor_(descriptor), path_(std::move(path)) {}
  static File open_to_write(const fs::path& path, int flags);

  int descriptor_;
  fs::path path_;
  bool locked_ = false;
};

/// Throws an `InputError` if the file has more than `limit` bytes.
void require_at_most(const File& file, size_t limit);

/// A whole file as it is on disk. One that is larger than `limit` is refused unread.
std::string read_bytes(const fs::path& path, size_t limit);

/// Visits a whole file from its start, holding only a small piece at a time.
void for_each_piece_of(const fs::path& path, ByteSink visit);

/// A link to nothing counts, so that it is reported, and never overwritten.
bool is_there(const fs::path& path);

/// `folder / name`, if that exists. An empty `folder`, as a preset has, holds nothing.
std::optional<fs::path> file_in(const fs::path& folder, std::string_view name);

/// Absolute and without links, so that two names of one place are equal even if nothing is there yet.
fs::path resolved(const fs::path& path);

/// Whether `path` is `folder` or lies in it, by whatever links.
bool is_within(const fs::path& path, const fs::path& folder);

/// Makes a folder and those above it, naming it if that fails.
void make_folder(const fs::path& folder);

/// Throws an `InputError` naming `flag` unless a file could be written at `path`. Changes nothing.
void require_writable(const fs::path& path, std::string_view flag);
/// The same for a folder, which need not exist yet.
void require_writable_folder(const fs::path& folder, std::string_view flag);

/// Throws an `Error` that says what could not be done to `path`, and `errno`'s reason.
[[noreturn]] void fail_to(std::string_view action, const fs::path& path);

/// The folder that holds `path`.
inline fs::path folder_of(const fs::path& path) { return path.has_parent_path() ? path.parent_path() : "."; }

/// The extension in lower case, with its dot.
std::string extension_of(const fs::path& path);

}  // namespace stagecoach
