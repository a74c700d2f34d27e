#include "data/containers/workbook/zip_file.h"

#include <archive.h>
#include <archive_entry.h>
#include <unistd.h>

#include <array>

#include "base/byte_reader.h"
#include "base/error.h"
#include "base/strings.h"

namespace stagecoach {

ZipFile::ZipFile(const fs::path& path)
    : path_(path), file_(open_unpacked(path)), stored_bytes_(File::open(path).size()) {
  std::array<char, 4> start{};
  file_.read_some(0, std::as_writable_bytes(std::span(start)));
  if (std::string_view(start.data(), start.size()) == "\xd0\xcf\x11\xe0") {
    refuse("it has a password, or is in the older .xls format");
  }
  ZipPart parts(*this);
  size_t stated = 0;
  for (size_t index = 0; const auto part = parts.next(); ++index) {
    if (index == kMostParts) refuse(fmt::format("it has more than the limit of {} parts", kMostParts));
    // Pictures are never unpacked.
    if (lower_case(part->first).find("/media/") != std::string::npos) continue;
    require_modest_swelling(path, stored_bytes_, stated += part->second);
  }
}

void ZipFile::count(size_t bytes) { require_modest_swelling(path_, stored_bytes_, made_bytes_ += bytes); }

void ZipFile::refuse(std::string_view problem) const {
  throw InputError("{} cannot be read as a workbook: {:.200}. Save it again, as .xlsx or as CSV.", path_.string(),
                   problem);
}

ZipPart::ZipPart(ZipFile& zip) : zip_(zip), block_(16 * kKiB, '\0'), archive_(archive_read_new(), archive_read_free) {
  if (!archive_) throw std::bad_alloc();
  archive_read_support_format_zip_seekable(archive_.get());
  archive_read_set_callback_data(archive_.get(), this);
  archive_read_set_read_callback(archive_.get(), [](archive*, void* self, const void** block) -> la_ssize_t {
    auto& part = *static_cast<ZipPart*>(self);
    *block = part.block_.data();
    const ssize_t count =
        pread(part.zip_.file_.descriptor(), part.block_.data(), part.block_.size(), static_cast<off_t>(part.offset_));
    part.offset_ += static_cast<size_t>(std::max<ssize_t>(count, 0));
    return count;
  });
  archive_read_set_seek_callback(archive_.get(), [](archive*, void* self, la_int64_t offset, int from) -> la_int64_t {
    auto& part = *static_cast<ZipPart*>(self);
    const size_t start = from == SEEK_SET ? 0 : from == SEEK_CUR ? part.offset_ : part.zip_.file_.size();
    return static_cast<la_int64_t>(part.offset_ = start + static_cast<size_t>(offset));
  });
  if (archive_read_open1(archive_.get()) != ARCHIVE_OK) zip.refuse("it is no ZIP file, or is cut short");
}

ZipPart::ZipPart(ZipFile& zip, std::string_view name) : ZipPart(zip) {
  while (const auto part = next()) {
    if (lower_case(part->first) == lower_case(name)) return;
  }
  zip.refuse(fmt::format("it lacks its part {}", name));
}

std::optional<std::pair<std::string, size_t>> ZipPart::next() {
  archive_entry* entry = nullptr;
  const int status = archive_read_next_header(archive_.get(), &entry);
  if (status == ARCHIVE_EOF) return std::nullopt;
  if (status < ARCHIVE_WARN) fail();
  const char* name = archive_entry_pathname(entry);
  return std::pair(name ? name : "", static_cast<size_t>(archive_entry_size(entry)));
}

size_t ZipPart::read(std::span<char> into) {
  const la_ssize_t count = archive_read_data(archive_.get(), into.data(), into.size());
  if (count < 0) fail();
  zip_.count(static_cast<size_t>(count));
  return static_cast<size_t>(count);
}

void ZipPart::fail() const {
  const char* cause = archive_error_string(archive_.get());
  zip_.refuse(fmt::format("its ZIP data is damaged ({})", trim(cause ? cause : "no cause is given")));
}

}  // namespace stagecoach
