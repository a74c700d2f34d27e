#include "data/records/cell_list.h"

#include <span>

#include "base/error.h"
#include "text/jinja/lexer.h"
#include "text/unicode.h"
#include "text/value_json.h"

namespace stagecoach {
namespace {

/// Jinja spells strings and numbers as Python does. NumPy leaves out the commas, and a whole number's ".0" is ".".
std::optional<List> python_items(std::string_view inside) {
  using Kind = jinja::Lexeme::Kind;
  const std::vector<jinja::Lexeme> all = jinja::scan(fmt::format("{{{{ {} }}}}", inside));
  List items;
  // The first opens the tag, and the last two close it and end the text.
  for (const jinja::Lexeme& one : std::span(all).subspan(1, all.size() - 3)) {
    if (one.kind == Kind::kString) {
      items.emplace_back(one.text);
    } else if (one.kind == Kind::kNumber) {
      items.push_back(parse_value(one.text, "a number"));
    } else if (one.kind == Kind::kName && (one.text == "True" || one.text == "False")) {
      items.emplace_back(one.text == "True");
    } else if (one.kind != Kind::kSymbol || items.empty() || (one.text != "," && one.text != ".")) {
      return std::nullopt;
    }
  }
  return items;
}

template <typename Parse>
std::optional<List> unless_broken(const Parse& parse) try {
  return parse();
} catch (const InputError&) {
  return std::nullopt;
}

}  // namespace

std::optional<List> list_in_cell(std::string_view cell) {
  const std::string_view text = strip_spaces(cell);
  const std::string ends = text.size() < 2 ? "" : std::string{text.front(), text.back()};
  if (ends == "[]") {
    if (auto items = unless_broken([&] { return parse_value(text, "a cell").list(); })) return items;
  }
  // A tuple of one has a comma, and a lone number in brackets is text.
  const bool tuple = ends == "()" && (text.size() == 2 || text.find(',') != std::string_view::npos);
  if (ends != "[]" && ends != "{}" && !tuple) return std::nullopt;
  return unless_broken([&] { return python_items(text.substr(1, text.size() - 2)); });
}

}  // namespace stagecoach
