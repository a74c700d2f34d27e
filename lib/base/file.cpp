#include "base/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <utility>
#include <vector>

#include "base/draft.h"
#include "base/error.h"
#include "base/strings.h"
#include "base/units.h"

namespace stagecoach {
namespace {

[[noreturn]] void fail_to_read(const fs::path& path) {
  throw InputError("cannot read {}: {}.", path.string(), std::strerror(errno));
}

void try_writing_in(const fs::path& folder, const fs::path& named, std::string_view flag) {
  const Draft probe(folder, named);
  probe.place([&] {
    const int descriptor = ::open(probe.path().c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600);
    if (descriptor < 0) {
      throw InputError("{} {} cannot be written: {}. Name a place in a folder that you can write to.", flag,
                       named.string(), std::strerror(errno));
    }
    close(descriptor);
  });
}

}  // namespace

void fail_to(std::string_view action, const fs::path& path) {
  throw Error("cannot {} {}: {}.", action, path.string(), std::strerror(errno));
}

File File::open(const fs::path& path) {
  // Without O_NONBLOCK, opening a pipe that nobody writes to would hang.
  File file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK), path);
  struct stat status {};
  if (file.descriptor_ < 0 || fstat(file.descriptor_, &status) != 0) fail_to_read(path);
  if (S_ISDIR(status.st_mode)) throw InputError("{} is a folder. Name a file in it.", path.string());
  if (!S_ISREG(status.st_mode)) throw InputError("{} is a pipe or a device. Save it to a file first.", path.string());
  return file;
}

File File::open_to_write(const fs::path& path, int flags) {
  File file(::open(path.c_str(), O_CREAT | O_CLOEXEC | flags, 0666), path);
  if (file.descriptor_ < 0) fail_to("write", path);
  return file;
}

File File::create(const fs::path& path) { return open_to_write(path, O_RDWR | O_TRUNC); }

File File::create_for(const fs::path& draft, const fs::path& name) {
  File file(::open(draft.c_str(), O_CREAT | O_EXCL | O_CLOEXEC | O_RDWR, 0666), name);
  if (file.descriptor_ < 0) fail_to("write", name);
  return file;
}

File File::open_to_append(const fs::path& path) { return open_to_write(path, O_RDWR | O_APPEND); }

File File::open_to_update(const fs::path& path) { return open_to_write(path, O_RDWR); }

std::optional<File> File::standard_stream(const fs::path& path) {
  struct stat named {};
  if (stat(path.c_str(), &named) != 0) return std::nullopt;
  for (const int descriptor : {STDOUT_FILENO, STDERR_FILENO}) {
    if (struct stat open{};
        fstat(descriptor, &open) == 0 && open.st_dev == named.st_dev && open.st_ino == named.st_ino) {
      return File(fcntl(descriptor, F_DUPFD_CLOEXEC, 0), path);
    }
  }
  return std::nullopt;
}

File File::temporary() {
  // /tmp is often held in memory; /var/tmp is a disk.
  const std::string folder = environment("TMPDIR").value_or(access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp");
  std::string name = folder + "/stagecoach-XXXXXX";
  const int descriptor = mkostemp(name.data(), O_CLOEXEC);
  if (descriptor < 0) fail_to("make a temporary file (set TMPDIR to choose the folder) in", folder);
  unlink(name.c_str());
  return {descriptor, name};
}

std::optional<File> File::try_lock(const fs::path& path) {
  File file = open_to_write(path, O_RDWR);
  file.locked_ = flock(file.descriptor_, LOCK_EX | LOCK_NB) == 0;
  if (file.locked_ || errno == ENOSYS || errno == ENOLCK || errno == EOPNOTSUPP) return file;
  if (errno == EWOULDBLOCK) return std::nullopt;
  fail_to("lock", path);
}

std::optional<bool> File::is_locked(const fs::path& path) {
  const File file = open(path);
  if (flock(file.descriptor_, LOCK_SH | LOCK_NB) == 0) return false;
  return errno == EWOULDBLOCK ? std::optional(true) : std::nullopt;
}

File::File(File&& other) noexcept
    : descriptor_(std::exchange(other.descriptor_, -1)), path_(std::move(other.path_)), locked_(other.locked_) {}

File& File::operator=(File&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  std::swap(path_, other.path_);
  std::swap(locked_, other.locked_);
  return *this;
}

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

size_t File::size() const {
  struct stat status {};
  if (fstat(descriptor_, &status) != 0) fail_to_read(path_);
  return static_cast<size_t>(status.st_size);
}

size_t File::read_some(size_t offset, std::span<std::byte> into) const {
  size_t done = 0;
  while (done < into.size()) {
    const ssize_t count = pread(descriptor_, &into[done], into.size() - done, static_cast<off_t>(offset + done));
    if (count == 0) break;
    if (count > 0) done += static_cast<size_t>(count);
    if (count < 0 && errno != EINTR) fail_to_read(path_);
  }
  return done;
}

void File::read(size_t offset, std::span<std::byte> into) const {
  if (read_some(offset, into) == into.size()) return;
  throw InputError("{} is cut short: it has {} bytes and needs {}.", path_.string(), size(), offset + into.size());
}

void File::append(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count > 0) bytes = bytes.subspan(static_cast<size_t>(count));
    if (count < 0 && errno != EINTR) fail_to("write", path_);
  }
}

void File::write(size_t offset, std::span<const std::byte> bytes) {
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t count = pwrite(descriptor_, &bytes[done], bytes.size() - done, static_cast<off_t>(offset + done));
    if (count > 0) done += static_cast<size_t>(count);
    if (count < 0 && errno != EINTR) fail_to("write", path_);
  }
}

void File::sync() {
  if (fsync(descriptor_) != 0) fail_to("write", path_);
}

void require_at_most(const File& file, size_t limit) {
  if (file.size() <= limit) return;
  throw InputError("{} is {}, over the limit of {} for such a file.", file.path().string(), format_bytes(file.size()),
                   format_bytes(limit));
}

std::string read_bytes(const fs::path& path, size_t limit) {
  const File file = File::open(path);
  require_at_most(file, limit);
  std::string bytes(file.size(), '\0');
  file.read(0, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

void for_each_piece_of(const fs::path& path, ByteSink visit) {
  const File file = File::open(path);
  std::vector<std::byte> piece(64 * kKiB);
  for (size_t at = 0; at < file.size(); at += piece.size()) visit(std::span(piece).first(file.read_some(at, piece)));
}

bool is_there(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

std::optional<fs::path> file_in(const fs::path& folder, std::string_view name) {
  return !folder.empty() && fs::exists(folder / name) ? std::optional(folder / name) : std::nullopt;
}

fs::path resolved(const fs::path& path) {
  std::error_code ignored;
  return fs::weakly_canonical(fs::absolute(path), ignored);
}

bool is_within(const fs::path& path, const fs::path& folder) {
  const fs::path relative = resolved(path).lexically_relative(resolved(folder));
  return !relative.empty() && *relative.begin() != "..";
}

void make_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) throw Error("cannot make the folder {}: {}.", folder.string(), error.message());
}

void require_writable(const fs::path& path, std::string_view flag) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) throw InputError("{} {} is a folder. Name a file.", flag, path.string());
  if (!fs::is_other(path, ignored)) try_writing_in(folder_of(path), path, flag);
}

void require_writable_folder(const fs::path& folder, std::string_view flag) {
  fs::path nearest = fs::absolute(folder);
  while (!is_there(nearest)) nearest = nearest.parent_path();
  try_writing_in(nearest, folder, flag);
}

std::string extension_of(const fs::path& path) { return lower_case(path.extension().string()); }

}  // namespace stagecoach
