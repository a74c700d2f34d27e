#include "data/records/cell_value.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/units.h"
#include "text/unicode.h"
#include "text/value_json.h"

namespace stagecoach {
namespace {

/// Reads what Python's `repr` writes, and evaluates nothing. Any other text is an `InputError`.
class PythonLiteral {
 public:
  explicit PythonLiteral(std::string_view text) : rest_(text) {}

  Value whole() && {
    Value result = value(0);
    require(rest_.empty());
    return result;
  }

 private:
  static void require(bool holds) {
    if (!holds) throw InputError("it is no Python literal.");
  }

  std::string_view take(size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  char next() {
    take(rest_.find_first_not_of(" \t\r\n"));
    require(!rest_.empty());
    return rest_[0];
  }

  bool takes(char sign) { return next() == sign && !take(1).empty(); }

  Value value(size_t depth) {
    require(depth < kMostValueDepth && ++count_ <= kMostJsonValues);
    if (takes('[')) return items(']', depth);
    if (takes('(')) return items(')', depth);
    if (takes('{')) return items('}', depth);
    if (next() == '\'' || next() == '"') return string();
    const std::string_view word = take(rest_.find_first_of(" \t\r\n,:()[]{}'\""));
    if (word == "True" || word == "False") return word == "True";
    if (word == "None" || word == "nan") return nullptr;
    if (word == "array" || word.starts_with("np.")) return wrapped(depth);
    require(parse_number(word).has_value());
    // NumPy writes a whole number's ".0" as ".".
    return parse_value(word.ends_with('.') ? word.substr(0, word.size() - 1) : word, "a number");
  }

  /// As in array([1, 2], dtype=int32) and np.str_('a').
  Value wrapped(size_t depth) {
    require(takes('('));
    Value inside = value(depth + 1);
    if (takes(',')) take(rest_.find(')'));
    require(takes(')'));
    return inside;
  }

  /// NumPy leaves out the commas.
  Value items(char closing, size_t depth) {
    List list;
    Dict members;
    while (!takes(closing)) {
      Value item = value(depth + 1);
      closing == '}' && takes(':') ? set_member(members, item, value(depth + 1)) : list.push_back(std::move(item));
      takes(',');
    }
    require(list.empty() || members.empty());
    return members.empty() && (closing != '}' || !list.empty()) ? Value(std::move(list)) : Value(std::move(members));
  }

  std::string string() {
    const std::string ends{take(1)[0], '\\'};
    std::string text;
    for (;;) {
      text += take(rest_.find_first_of(ends));
      require(!rest_.empty());
      if (take(1)[0] == ends[0]) return text;
      text += escape();
    }
  }

  std::string escape() {
    require(!rest_.empty());
    const char kind = take(1)[0];
    if (const size_t at = std::string_view("ntr\\'\"").find(kind); at != std::string_view::npos) {
      return {"\n\t\r\\'\""[at]};
    }
    const std::string_view digits = take(kind == 'x' ? 2 : kind == 'u' ? 4 : kind == 'U' ? 8 : 0);
    if (digits.empty()) return {'\\', kind};
    std::uint32_t code = 0;
    require(std::from_chars(digits.begin(), digits.end(), code, 16).ptr == digits.end());
    require(code <= 0x10ffff && code >> 11 != 0xd800 >> 11);
    return to_utf8(static_cast<std::int32_t>(code));
  }

  std::string_view rest_;
  size_t count_ = 0;
};

template <typename Parse>
std::optional<Value> unless_broken(const Parse& parse) try {
  return parse();
} catch (const InputError&) {
  return std::nullopt;
}

}  // namespace

std::optional<Value> value_in_cell(std::string_view cell) {
  const std::string_view text = strip_spaces(cell);
  const std::string ends = text.size() < 2 ? "" : std::string{text.front(), text.back()};
  // A tuple of one has a comma, and a lone number in brackets is text.
  const bool tuple = ends == "()" && (text.size() == 2 || text.find(',') != std::string_view::npos);
  if (ends != "[]" && ends != "{}" && !tuple) return std::nullopt;
  if (auto json = unless_broken([&] { return parse_value(text, "a cell"); })) return json;
  return unless_broken([&] { return PythonLiteral(text).whole(); });
}

std::optional<List> list_in_cell(std::string_view cell) {
  const std::optional<Value> value = value_in_cell(cell);
  if (value && value->is_list()) return value->list();
  return value && !value->truthy() ? std::optional(List()) : std::nullopt;
}

}  // namespace stagecoach
