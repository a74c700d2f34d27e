// Jinja's filters that lay out text and numbers.

#include <algorithm>
#include <array>
#include <cmath>

#include "base/strings.h"
#include "base/units.h"
#include "text/jinja/filters.h"
#include "text/unicode.h"

namespace stagecoach::jinja {
namespace {

/// The filtered value as text, a character each.
List characters_of(Use use) { return items_of(use.text(), use.budget).list(); }

size_t size_argument(Use use, size_t index, std::string_view name, size_t usual) {
  return static_cast<size_t>(std::clamp<std::int64_t>(use.get(index, name, usual).integer(), 0, kMostValueBytes));
}

Value rounded(Use use) {
  const auto decimals =
      static_cast<int>(std::clamp<std::int64_t>(use.get(0, "precision", size_t{0}).integer(), -300, 300));
  const std::string method = use.get(1, "method", "common").string();
  const double number = use.value.number();
  const double scale = std::pow(10.0, decimals);
  if (method == "ceil" || method == "floor") {
    return (method == "ceil" ? std::ceil(number * scale) : std::floor(number * scale)) / scale + 0.0;
  }
  if (method != "common") throw InputError("the method of round must be common, ceil or floor.");
  if (use.value.is_integer() && decimals >= 0) return use.value.integer();
  // Python rounds the exact value, with halves to the even digit.
  const double unit = std::pow(10.0, -decimals);
  const double result = decimals < 0 ? std::nearbyint(number / unit) * unit
                                     : parse_number(fmt::format("{:.{}f}", number, decimals)).value_or(number);
  return use.value.is_integer() ? apply_filter("int", result, {}, use.budget) : result;
}

Value file_size(Use use) {
  constexpr std::string_view kPrefixes = "KMGTPEZY";
  double bytes = apply_filter("float", use.value, {}, use.budget).number();
  const bool binary = use.get(0, "binary").truthy();
  const double base = binary ? 1024 : 1000;
  if (bytes < base) return bytes == 1 ? "1 Byte" : fmt::format("{:.0f} Bytes", std::trunc(bytes));
  size_t power = 0;
  for (bytes /= base; bytes >= base && power + 1 < kPrefixes.size(); bytes /= base) ++power;
  return fmt::format("{:.1f} {}{}B", bytes, power == 0 && !binary ? 'k' : kPrefixes[power], binary ? "i" : "");
}

Value centred(Use use) {
  const size_t width = size_argument(use, 0, "width", 80);
  const size_t spare = width - std::min(width, length_of(use.text(), use.budget));
  use.budget.spend(spare / 16);
  // As Python shares out an odd space.
  const size_t left = spare / 2 + (spare & width & 1);
  return std::string(left, ' ') + use.text().string() + std::string(spare - left, ' ');
}

/// Unlike Python's method, it starts a word only after a space, a hyphen or an opening bracket.
Value in_title_case(Use use) {
  std::string text;
  for (bool starts = true; const Value& one : characters_of(use)) {
    text += (starts ? to_upper : to_lower)(one.string());
    starts = is_python_space(first_character(one.string())) || one.string().find_first_of("-({[<") == 0;
  }
  return text;
}

Value truncated(Use use) {
  const size_t length = size_argument(use, 0, "length", 255);
  const Value ending = use.get(2, "end", "...");
  if (length < length_of(ending, use.budget)) throw InputError("the length to truncate to is less than the end's.");
  if (length_of(use.text(), use.budget) <= length + size_argument(use, 3, "leeway", 5)) return use.text();
  const std::string kept =
      slice_of(use.text(), nullptr, length - length_of(ending, use.budget), nullptr, use.budget).string();
  return kept.substr(0, use.get(1, "killwords").truthy() ? kept.size() : kept.rfind(' ')) + ending.string();
}

Value word_count(Use use) {
  size_t count = 0;
  for (bool in_word = false; const Value& one : characters_of(use)) {
    const bool was_in_word = std::exchange(in_word, is_word(first_character(one.string())));
    count += in_word && !was_in_word ? 1 : 0;
  }
  return count;
}

/// Breaks one paragraph into lines, as Python's `textwrap` does.
class LineBreaker {
 public:
  LineBreaker(List characters, size_t width, bool breaks_words, bool breaks_at_hyphens)
      : characters_(std::move(characters)),
        width_(width),
        breaks_words_(breaks_words),
        at_hyphens_(breaks_at_hyphens) {}

  void add_lines(List& lines) const {
    const size_t before = lines.size();
    for (size_t start = 0; start < characters_.size();) {
      while (lines.size() > before && start < characters_.size() && is_blank(start)) ++start;
      size_t end = start;
      while (end < characters_.size() && chunk_end(end) - start <= width_) end = chunk_end(end);
      if (end < characters_.size() && chunk_end(end) - end > width_) {
        end = breaks_words_ ? start + width_ : end == start ? chunk_end(end) : end;
      }
      size_t last = end;
      while (last > start && is_blank(last - 1)) --last;
      std::string line;
      for (size_t at = start; at < last; ++at) line += characters_[at].string();
      if (!line.empty()) lines.emplace_back(line);
      start = end;
    }
  }

 private:
  bool is_blank(size_t at) const { return characters_[at].string().find_first_of(" \t\v\f") == 0; }
  bool is_letter(size_t at) const {
    return at < characters_.size() && kind_of(first_character(characters_[at].string())) == CharacterKind::kLetter;
  }

  /// A chunk is a run of blanks, or a word up to any hyphen with two letters on each side. One that is too long for
  /// any line is followed only that far, unless it must stay whole.
  size_t chunk_end(size_t start) const {
    size_t at = start + 1;
    for (; at < characters_.size() && is_blank(at) == is_blank(start); ++at) {
      if (breaks_words_ && at - start > width_) break;
      const bool after_hyphen = at >= start + 3 && characters_[at - 1].string() == "-";
      if (at_hyphens_ && after_hyphen &&
          std::ranges::all_of(std::array{at - 3, at - 2, at, at + 1}, [&](size_t one) { return is_letter(one); })) {
        break;
      }
    }
    return at;
  }

  List characters_;
  size_t width_;
  bool breaks_words_;
  bool at_hyphens_;
};

Value wrapped(Use use) {
  const size_t width = size_argument(use, 0, "width", 79);
  if (width == 0) throw InputError("the width must be 1 or more.");
  List lines;
  const Value paragraphs = call_method(use.text(), "splitlines", {}, use.budget);
  for (const Value& paragraph : paragraphs.list()) {
    const size_t before = lines.size();
    LineBreaker(items_of(paragraph, use.budget).list(), width, use.get(1, "break_long_words", true).truthy(),
                use.get(3, "break_on_hyphens", true).truthy())
        .add_lines(lines);
    if (lines.size() == before) lines.emplace_back("");
  }
  const Value separator = use.get(2, "wrapstring");
  return call_method(separator.is_absent() ? "\n" : separator, "join", {{Value(std::move(lines))}}, use.budget);
}

Value without_tags(Use use) {
  std::string text = use.text().string();
  use.budget.spend(text.size());
  for (const auto& [opening, closing] : {std::pair<std::string_view, std::string_view>("<!--", "-->"), {"<", ">"}}) {
    std::string kept;
    size_t done = 0;
    for (size_t at = 0, end = 0;
         (at = text.find(opening, done)) != std::string::npos && (end = text.find(closing, at)) != std::string::npos;
         done = end + closing.size()) {
      kept.append(text, done, at - done);
    }
    text = kept.append(text, done);
  }
  text = call_method(" ", "join", {{call_method(text, "split", {}, use.budget)}}, use.budget).string();
  for (const auto& [entity, sign] : {std::pair("&lt;", "<"),
                                     {"&gt;", ">"},
                                     {"&quot;", "\""},
                                     {"&#34;", "\""},
                                     {"&#39;", "'"},
                                     {"&nbsp;", "\u00a0"},
                                     {"&amp;", "&"}}) {
    text = replace_all(text, entity, sign);
  }
  return text;
}

Value url_encoded(Use use) {
  use.budget.spend(use.value.bytes());
  const auto encoded = [](const Value& value, bool in_query) {
    std::string text;
    for (const char byte : to_text(value)) {
      const bool is_letter = 'a' <= (byte | 0x20) && (byte | 0x20) <= 'z';
      const bool stays = is_letter || std::string_view("0123456789_.-~").find(byte) != std::string_view::npos ||
                         (byte == '/' && !in_query);
      text += stays                     ? std::string{byte}
              : byte == ' ' && in_query ? "+"
                                        : fmt::format("%{:02X}", static_cast<unsigned char>(byte));
    }
    return text;
  };
  if (!use.value.is_dict() && !use.value.is_list()) return encoded(use.value, false);
  std::vector<std::string> fields;
  for (const Value& pair : use.value.is_dict() ? pairs_of(use.value) : use.value.list()) {
    fields.push_back(encoded(item_of(pair, size_t{0}, use.budget), true) + "=" +
                     encoded(item_of(pair, size_t{1}, use.budget), true));
  }
  return join(fields, "&");
}

Value as_attributes(Use use) {
  use.budget.spend(use.value.bytes());
  std::string text;
  for (const auto& [key, value] : use.value.dict()) {
    if (value.is_absent()) continue;
    text +=
        fmt::format(" {}=\"{}\"", escape_html(key.string()), apply_filter("escape", value, {}, use.budget).string());
  }
  return use.get(0, "autospace", true).truthy() ? text : without_prefix(text, " ");
}

}  // namespace

const Filters& text_filters() {
  static const Filters kFilters{{"round", {2, "precision method", rounded}},
                                {"filesizeformat", {1, "binary", file_size}},
                                {"center", {1, "width", centred}},
                                {"title", {0, "", in_title_case}},
                                {"truncate", {4, "length killwords end leeway", truncated}},
                                {"wordcount", {0, "", word_count}},
                                {"wordwrap", {4, "width break_long_words wrapstring break_on_hyphens", wrapped}},
                                {"striptags", {0, "", without_tags}},
                                {"urlencode", {0, "", url_encoded}},
                                {"xmlattr", {1, "autospace", as_attributes}}};
  return kFilters;
}

}  // namespace stagecoach::jinja
