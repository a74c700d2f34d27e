#include "base/text_reader.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "base/error.h"

namespace stagecoach {
namespace {

using namespace std::string_view_literals;

std::string read_piece(const File& file, size_t offset, size_t size) {
  std::string raw(std::min(size, file.size() - std::min(offset, file.size())), '\0');
  raw.resize(file.read_some(offset, std::as_writable_bytes(std::span(raw))));
  return raw;
}

/// Whether most bytes at even (0) or odd (1) offsets are zero and few of the others, as in UTF-16 of Latin text.
bool zeros_at(std::string_view raw, size_t parity) {
  std::array<size_t, 2> zeros{};
  for (size_t i = 0; i < raw.size(); ++i) zeros[i % 2] += raw[i] == '\0' ? 1 : 0;
  return zeros[parity] * 4 > raw.size() && zeros[1 - parity] * 16 <= raw.size();
}

}  // namespace

TextReader::TextReader(const fs::path& path) : file_(File::open(path)) {
  const std::string start = read_piece(file_, 0, 4 * kKiB);
  if (start.starts_with("\xff\xfe\0\0"sv) || start.starts_with("\0\0\xfe\xff"sv)) fail("", 0, "it is UTF-32");
  if (start.starts_with("\x1f\x8b")) throw InputError("{} is compressed with gzip. Unpack it first.", path.string());
  if (start.starts_with("\xef\xbb\xbf")) {
    offset_ = 3;
  } else if (start.starts_with("\xff\xfe") || start.starts_with("\xfe\xff")) {
    encoding_ = start[0] == '\xff' ? Encoding::kUtf16Little : Encoding::kUtf16Big;
    offset_ = 2;
  } else if (zeros_at(start, 1)) {
    encoding_ = Encoding::kUtf16Little;
  } else if (zeros_at(start, 0)) {
    encoding_ = Encoding::kUtf16Big;
  }
}

bool TextReader::read(std::string& text) {
  const std::string raw = read_piece(file_, offset_, kMiB);
  if (raw.empty()) return false;
  const bool last = raw.size() < kMiB;
  std::string piece;
  offset_ += encoding_ == Encoding::kUtf8 ? decode_utf8(raw, last, piece) : decode_utf16(raw, last, piece);
  line_ += static_cast<size_t>(std::ranges::count(piece, '\n'));
  text += piece;
  return true;
}

size_t TextReader::decode_utf8(std::string_view raw, bool last, std::string& text) const {
  const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(raw.data());
  const size_t safe_end = last ? raw.size() : raw.size() - 3;
  size_t used = 0;
  while (used < safe_end) {
    utf8proc_int32_t character = 0;
    const auto left = static_cast<utf8proc_ssize_t>(raw.size() - used);
    const utf8proc_ssize_t length = bytes[used] < 0x80 ? 1 : utf8proc_iterate(bytes + used, left, &character);
    if (length < 0) fail(raw.substr(0, used), used, fmt::format("byte 0x{:02X} is not valid UTF-8", bytes[used]));
    used += static_cast<size_t>(length);
  }
  text = raw.substr(0, used);
  return used;
}

size_t TextReader::decode_utf16(std::string_view raw, bool last, std::string& text) const {
  const size_t high = encoding_ == Encoding::kUtf16Little ? 1 : 0;
  const auto unit = [&](size_t at) -> utf8proc_int32_t {
    if (at + 2 > raw.size()) fail(text, at, "its UTF-16 ends in the middle of a character");
    return static_cast<unsigned char>(raw[at + high]) << 8 | static_cast<unsigned char>(raw[at + 1 - high]);
  };
  const size_t safe_end = last ? raw.size() : raw.size() - 2;
  size_t used = 0;
  for (; used < safe_end; used += 2) {
    utf8proc_int32_t character = unit(used);
    if (character >> 10 == 0xd800 >> 10 && unit(used + 2) >> 10 == 0xdc00 >> 10) {
      used += 2;
      character = 0x10000 + ((character & 0x3ff) << 10 | (unit(used) & 0x3ff));
    }
    if (!utf8proc_codepoint_valid(character)) fail(text, used, "its UTF-16 has half a surrogate pair");
    std::array<utf8proc_uint8_t, 4> encoded{};
    text.append(encoded.begin(), encoded.begin() + utf8proc_encode_char(character, encoded.data()));
  }
  return used;
}

void TextReader::fail(std::string_view decoded, size_t used, std::string_view problem) const {
  throw InputError("{}, line {} (byte offset {}): {}. Save the file in the UTF-8 or UTF-16 encoding.",
                   file_.path().string(), line_ + static_cast<size_t>(std::ranges::count(decoded, '\n')),
                   offset_ + used, problem);
}

std::string read_text(const fs::path& path, size_t limit) {
  require_at_most(File::open(path), limit);
  TextReader reader(path);
  std::string text;
  while (reader.read(text)) {
  }
  return text;
}

}  // namespace stagecoach
