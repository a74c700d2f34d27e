#include "data/containers/workbook/cell_text.h"

#include <charconv>
#include <utility>

#include "base/error.h"
#include "text/unicode.h"

namespace stagecoach {
namespace {

constexpr size_t kEscapeBytes = 7;

/// The UTF-16 unit of the escape that `text` starts with.
std::optional<std::int32_t> escaped_unit(std::string_view text) {
  if (text.size() < kEscapeBytes || !text.starts_with("_x") || text[kEscapeBytes - 1] != '_') return std::nullopt;
  std::uint16_t unit = 0;
  const std::string_view digits = text.substr(2, 4);
  if (std::from_chars(digits.begin(), digits.end(), unit, 16).ptr != digits.end()) return std::nullopt;
  return unit;
}

std::string without_escapes(std::string_view text) {
  std::string plain;
  for (size_t at = 0; (at = text.find("_x")) != std::string_view::npos;) {
    plain += text.substr(0, at);
    text.remove_prefix(at);
    std::int32_t code = escaped_unit(text).value_or(-1);
    size_t length = kEscapeBytes;
    if (const std::int32_t low = code >> 10 == 0xd800 >> 10 ? escaped_unit(text.substr(length)).value_or(0) : 0;
        low >> 10 == 0xdc00 >> 10) {
      code = 0x10000 + ((code & 0x3ff) << 10) + (low & 0x3ff);
      length += kEscapeBytes;
    }
    const bool is_character = code >= 0 && code >> 11 != 0xd800 >> 11;
    plain += is_character ? to_utf8(code) : "_";
    text.remove_prefix(is_character ? length : 1);
  }
  return plain.append(text);
}

}  // namespace

void CellText::start(std::string_view name) {
  in_guide_ = in_guide_ || name == "rPh";
  in_text_ = !in_guide_ && (name == "t" || name == "v");
}

void CellText::end(std::string_view name) {
  in_guide_ = in_guide_ && name != "rPh";
  in_text_ = false;
}

bool CellText::add(std::string_view piece) { return !in_text_ || text_.append(piece).size() <= most_bytes_; }

std::string CellText::take() { return without_escapes(std::exchange(text_, {})); }

void SharedStrings::end(std::string_view name) {
  current_.end(name);
  if (name != "si") return;
  if (recent_text_.size() + recent_places_.size() * sizeof(Range) > 256 * kKiB) {
    stored_text_.append(recent_text_);
    stored_places_.append(std::as_bytes(std::span(recent_places_)));
    stored_bytes_ += std::exchange(recent_text_, {}).size();
    stored_count_ += std::exchange(recent_places_, {}).size();
  }
  const size_t begin = stored_bytes_ + recent_text_.size();
  recent_places_.push_back({begin, stored_bytes_ + recent_text_.append(current_.take()).size()});
  pause();
}

void SharedStrings::text(std::string_view piece) {
  if (!current_.add(piece)) refuse("has a text over the limit for a record");
}

std::string SharedStrings::at(size_t index) {
  while (index >= stored_count_ + recent_places_.size()) {
    if (!parse()) refuse(fmt::format("lacks the text number {}", index));
  }
  if (index >= stored_count_) {
    const Range place = recent_places_[index - stored_count_];
    return recent_text_.substr(place.begin - stored_bytes_, place.size());
  }
  Range place;
  stored_places_.read(index * sizeof(Range), std::as_writable_bytes(std::span(&place, 1)));
  std::string found(place.size(), '\0');
  stored_text_.read(place.begin, std::as_writable_bytes(std::span(found)));
  return found;
}

}  // namespace stagecoach
