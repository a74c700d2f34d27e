#include "base/text_reader.h"

#include <algorithm>
#include <array>
#include <cerrno>

#include "base/error.h"
#include "base/units.h"

namespace stagecoach {
namespace {

using namespace std::string_view_literals;

constexpr std::array<std::pair<std::string_view, const char*>, 5> kMarks{{{"\xef\xbb\xbf"sv, "UTF-8"},
                                                                          {"\xff\xfe\0\0"sv, "UTF-32LE"},
                                                                          {"\0\0\xfe\xff"sv, "UTF-32BE"},
                                                                          {"\xff\xfe"sv, "UTF-16LE"},
                                                                          {"\xfe\xff"sv, "UTF-16BE"}}};

/// Null for an unknown one.
iconv_t open_decoder(const std::string& encoding) {
  iconv_t decoder = iconv_open("UTF-8", encoding.c_str());
  return reinterpret_cast<std::intptr_t>(decoder) == -1 ? nullptr : decoder;
}

}  // namespace

bool is_encoding(const std::string& name) {
  iconv_t decoder = open_decoder(name);
  return decoder != nullptr && iconv_close(decoder) == 0;
}

TextReader::TextReader(const fs::path& path, std::string encoding, std::string_view remedy)
    : path_(path), bytes_(path), encoding_(encoding.empty() ? "UTF-8" : std::move(encoding)), remedy_(remedy) {
  bytes_.read(raw_);
  const auto* mark = std::ranges::find_if(kMarks, [&](const auto& known) { return raw_.starts_with(known.first); });
  if (mark != kMarks.end()) {
    encoding_ = mark->second;
    raw_.erase(0, offset_ = mark->first.size());
  }
  decoder_.reset(open_decoder(encoding_));
  if (!decoder_) throw InputError("the encoding {} is not known. `iconv -l` lists those that are.", encoding_);
}

bool TextReader::read(std::string& text) {
  constexpr size_t kLongestCharacter = 16;
  const bool more = raw_.size() > kLongestCharacter || bytes_.read(raw_);
  std::string piece(std::min(kMiB, 4 * raw_.size()) + kLongestCharacter, '\0');
  char* from = raw_.empty() ? nullptr : raw_.data();
  char* to = piece.data();
  size_t left = raw_.size();
  size_t room = piece.size();
  // Given nothing, it writes any character that it held back.
  const int fault = iconv(decoder_.get(), &from, &left, &to, &room) == SIZE_MAX ? errno : 0;
  piece.resize(piece.size() - room);
  line_ += static_cast<size_t>(std::ranges::count(piece, '\n'));
  offset_ += raw_.size() - left;
  raw_.erase(0, raw_.size() - left);
  if (fault == EILSEQ || (fault == EINVAL && !more)) {
    throw InputError("{}, line {} (byte offset {}): byte 0x{:02X} is not valid {}. {}.", path_.string(), line_, offset_,
                     raw_.empty() ? 0 : static_cast<unsigned char>(raw_[0]), encoding_, remedy_);
  }
  text += piece;
  return !piece.empty() || (more && read(text));
}

std::string read_text(const fs::path& path, size_t limit) {
  require_at_most(File::open(path), limit);
  TextReader reader(path);
  std::string text;
  while (reader.read(text)) {
    if (text.size() > limit) {
      throw InputError("{} holds text over the limit of {}.", path.string(), format_bytes(limit));
    }
  }
  return text;
}

}  // namespace stagecoach
