#include "text/jinja/lexer.h"

#include <algorithm>
#include <charconv>

#include "base/strings.h"
#include "text/unicode.h"

namespace stagecoach::jinja {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

bool is_digit(char c) { return '0' <= c && c <= '9'; }
bool is_in_name(char c) { return is_digit(c) || c == '_' || ('a' <= (c | 0x20) && (c | 0x20) <= 'z'); }

class Scanner {
 public:
  explicit Scanner(std::string_view source) : rest_(source) {}

  std::vector<Lexeme> run() && {
    while (!rest_.empty()) {
      size_t at = rest_.find('{');
      while (at != kNowhere && std::string_view("{%#").find(peek(at + 1)) == kNowhere) at = rest_.find('{', at + 1);
      const char kind = take_text(std::min(at, rest_.size()));
      if (kind == '#') {
        comment();
      } else if (kind != 0 && !(kind == '%' && raw_block())) {
        tag(kind == '%');
      }
    }
    add(Lexeme::Kind::kEnd, "");
    return std::move(lexemes_);
  }

 private:
  char peek(size_t at) const { return at < rest_.size() ? rest_[at] : '\0'; }
  void add(Lexeme::Kind kind, std::string_view text) { lexemes_.push_back({kind, std::string(text), line_}); }

  std::string_view take(size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    line_ += static_cast<size_t>(std::ranges::count(taken, '\n'));
    if (!taken.empty()) at_line_start_ = taken.back() == '\n';
    rest_.remove_prefix(taken.size());
    return taken;
  }

  void skip_spaces() { take(rest_.size() - strip_start(rest_, is_python_space).size()); }

  /// Takes the text before the opening at `at`, and that opening. Returns its second character.
  char take_text(size_t at) {
    const char kind = peek(at + 1);
    const char sign = peek(at + 2);
    std::string_view text = rest_.substr(0, at);
    if (sign == '-') {
      text = strip_end(text, is_python_space);
    } else if (const size_t start = text.rfind('\n') + 1; kind != 0 && kind != '{' && sign != '+') {
      const bool only_indent = strip_spaces(text.substr(start)).empty() && (start > 0 || at_line_start_);
      if (only_indent) text = text.substr(0, start);
    }
    if (!text.empty()) add(Lexeme::Kind::kText, text);
    take(at + (sign == '-' || sign == '+' ? 3 : 2));
    return kind;
  }

  /// Takes `closing` if it comes next, with the white space that it removes.
  bool take_closing(std::string_view closing) {
    const char sign = peek(0) == '-' || (peek(0) == '+' && closing != "}}") ? peek(0) : '\0';
    if (!rest_.substr(sign == 0 ? 0 : 1).starts_with(closing)) return false;
    take(sign == 0 ? 2 : 3);
    if (sign == '-') skip_spaces();
    if (sign == 0 && closing != "}}" && peek(0) == '\n') take(1);
    return true;
  }

  void comment() {
    const size_t end = rest_.find("#}");
    if (end == kNowhere) throw LineError(line_, "the comment is never closed.");
    take(end > 0 && (rest_[end - 1] == '-' || rest_[end - 1] == '+') ? end - 1 : end);
    take_closing("#}");
  }

  bool raw_block() {
    const auto names = [](std::string_view text, std::string_view word) {
      text = strip_start(text, is_python_space);
      return text.starts_with(word) && (text.size() == word.size() || !is_in_name(text[word.size()]));
    };
    if (!names(rest_, "raw")) return false;
    take(rest_.find("raw") + 3);
    skip_spaces();
    // The newline after this tag stays.
    if (rest_.starts_with("%}")) {
      take(2);
    } else if (!take_closing("%}")) {
      throw LineError(line_, "\"raw\" takes nothing after it.");
    }
    for (size_t at = 0; (at = rest_.find("{%", at)) != kNowhere; at += 2) {
      if (!names(rest_.substr(at + (peek(at + 2) == '-' || peek(at + 2) == '+' ? 3 : 2)), "endraw")) continue;
      take_text(at);
      take(rest_.find("endraw") + 6);
      skip_spaces();
      if (take_closing("%}")) return true;
      break;
    }
    throw LineError(line_, "\"raw\" is never closed.");
  }

  void tag(bool statement) {
    add(statement ? Lexeme::Kind::kTag : Lexeme::Kind::kPrint, "");
    for (size_t braces = 0; skip_spaces(), braces > 0 || !take_closing(statement ? "%}" : "}}");) {
      const char first = peek(0);
      if (rest_.empty()) throw LineError(lexemes_.back().line, "the tag is never closed.");
      if (first == '"' || first == '\'') {
        add(Lexeme::Kind::kString, string());
      } else if (is_digit(first)) {
        add(Lexeme::Kind::kNumber, replace_all(take(number_length()), "_", ""));
      } else if (is_in_name(first)) {
        add(Lexeme::Kind::kName,
            take(static_cast<size_t>(std::ranges::find_if_not(rest_, is_in_name) - rest_.begin())));
      } else {
        const bool two = (peek(1) == '=' && std::string_view("=!<>").find(first) != kNowhere) ||
                         (peek(1) == first && (first == '/' || first == '*'));
        braces = braces + (first == '{' ? 1 : 0) - (first == '}' && braces > 0 ? 1 : 0);
        add(Lexeme::Kind::kSymbol, take(two ? 2 : first_character(rest_).bytes));
      }
    }
    add(Lexeme::Kind::kClose, "");
  }

  size_t number_length() const {
    const auto digits_end = [&](size_t at) {
      while (is_digit(peek(at)) || peek(at) == '_') ++at;
      return at;
    };
    size_t end = digits_end(0);
    // In `pairs.0.1`, each number is an index.
    if (lexemes_.back().kind == Lexeme::Kind::kSymbol && lexemes_.back().text == ".") return end;
    if (peek(end) == '.' && is_digit(peek(end + 1))) end = digits_end(end + 1);
    const size_t exponent = end + (peek(end + 1) == '-' || peek(end + 1) == '+' ? 2 : 1);
    return (peek(end) | 0x20) == 'e' && is_digit(peek(exponent)) ? digits_end(exponent) : end;
  }

  std::string string() {
    const size_t start = line_;
    const char quote = take(1)[0];
    std::string text;
    while (peek(0) != quote) {
      if (rest_.empty()) throw LineError(start, "the string is never closed.");
      text += peek(0) == '\\' ? escape() : std::string(take(1));
    }
    take(1);
    return text;
  }

  /// As Python reads one.
  std::string escape() {
    take(1);
    const char kind = peek(0);
    if (const size_t at = std::string_view("ntrabfv\\'\"\n").find(kind); at != kNowhere) {
      take(1);
      return kind == '\n' ? "" : std::string(1, "\n\t\r\a\b\f\v\\'\""[at]);
    }
    const size_t hex_digits = kind == 'x' ? 2 : kind == 'u' ? 4 : kind == 'U' ? 8 : 0;
    if (hex_digits == 0 && (kind < '0' || kind > '7')) return "\\";
    const std::string_view digits = hex_digits > 0 ? rest_.substr(1, hex_digits) : rest_.substr(0, 3);
    std::uint32_t code = 0;
    const char* end = std::from_chars(digits.begin(), digits.end(), code, hex_digits > 0 ? 16 : 8).ptr;
    if (end < digits.begin() + hex_digits || code > 0x10ffff || code >> 11 == 0xd800 >> 11) {
      throw LineError(line_, "a string has an escape that is not a character.");
    }
    take(static_cast<size_t>(end - rest_.begin()));
    return to_utf8(static_cast<std::int32_t>(code));
  }

  std::string_view rest_;
  size_t line_ = 1;
  bool at_line_start_ = true;
  std::vector<Lexeme> lexemes_;
};

}  // namespace

std::vector<Lexeme> scan(std::string_view source) {
  std::string text = replace_all(replace_all(source, "\r\n", "\n"), "\r", "\n");
  if (text.ends_with('\n')) text.pop_back();
  return Scanner(text).run();
}

}  // namespace stagecoach::jinja
