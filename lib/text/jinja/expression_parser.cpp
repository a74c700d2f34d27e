#include "text/jinja/expression_parser.h"

#include <algorithm>
#include <array>

#include "base/strings.h"
#include "base/units.h"

namespace stagecoach::jinja {

using Kind = Node::Kind;

bool ExpressionParser::sees(std::string_view word, size_t ahead) const {
  const Lexeme& lexeme = peek(ahead);
  return (lexeme.kind == Lexeme::Kind::kName || lexeme.kind == Lexeme::Kind::kSymbol) && lexeme.text == word;
}

bool ExpressionParser::accept(std::string_view word) {
  if (!sees(word)) return false;
  next();
  return true;
}

void ExpressionParser::expect(std::string_view word) {
  if (!accept(word)) refuse(fmt::format("\"{}\"", word));
}

std::string ExpressionParser::expect(Lexeme::Kind kind, std::string_view wanted) {
  if (peek().kind != kind) refuse(wanted);
  return next().text;
}

void ExpressionParser::refuse(std::string_view wanted) const {
  const std::string found = peek().text.empty() ? "the end" : to_repr(peek().text.substr(0, 40));
  throw LineError(peek().line, fmt::format("{} is needed, not {}.", wanted, found));
}

void ExpressionParser::require_nesting(size_t depth) const {
  if (depth > kMostNesting) {
    throw LineError(peek().line, fmt::format("it nests deeper than the limit of {}.", kMostNesting));
  }
}

Node ExpressionParser::make(Kind kind, std::vector<Node> parts, std::string name) const {
  Node node{kind, parts.empty() ? lexemes_[std::min(at_, lexemes_.size()) - (at_ > 0 ? 1 : 0)].line : parts[0].line,
            std::move(parts), std::move(name)};
  for (const Node& part : node.parts) node.height = std::max(node.height, part.height + 1);
  require_nesting(node.height);
  return node;
}

Node ExpressionParser::make(Kind kind, Node first, std::string name) const {
  std::vector<Node> parts;
  parts.push_back(std::move(first));
  return make(kind, std::move(parts), std::move(name));
}

Node ExpressionParser::make(Kind kind, Node first, Node second, std::string name) const {
  Node node = make(kind, std::move(first), std::move(name));
  node.parts.push_back(std::move(second));
  return make(kind, std::move(node.parts), std::move(node.name));
}

Node ExpressionParser::constant(Value value) const {
  Node node = make(Kind::kConstant);
  node.constant = std::move(value);
  return node;
}

Node ExpressionParser::sequence(Node (ExpressionParser::*item)()) {
  Node first = (this->*item)();
  if (!sees(",")) return first;
  std::vector<Node> items;
  items.push_back(std::move(first));
  while (accept(",") && !sees(")") && peek().kind != Lexeme::Kind::kClose) items.push_back((this->*item)());
  return make(Kind::kTuple, std::move(items));
}

Node ExpressionParser::target() {
  const Level level(*this);
  if (accept("(")) {
    Node inner = sequence(&ExpressionParser::target);
    expect(")");
    return inner;
  }
  Node name = make(Kind::kName, std::vector<Node>(), expect(Lexeme::Kind::kName, "a name"));
  return accept(".") ? make(Kind::kAttribute, std::move(name), expect(Lexeme::Kind::kName, "a name")) : name;
}

Node ExpressionParser::expression() {
  const Level level(*this);
  Node node = disjunction();
  while (accept("if")) {
    std::vector<Node> parts;
    parts.push_back(disjunction());
    parts.push_back(std::move(node));
    parts.push_back(accept("else") ? expression() : constant({}));
    node = make(Kind::kChoice, std::move(parts));
  }
  return node;
}

Node ExpressionParser::disjunction() {
  Node node = conjunction();
  while (accept("or")) node = make(Kind::kOr, std::move(node), conjunction());
  return node;
}

Node ExpressionParser::conjunction() {
  Node node = negation();
  while (accept("and")) node = make(Kind::kAnd, std::move(node), negation());
  return node;
}

Node ExpressionParser::negation() {
  const Level level(*this);
  return accept("not") ? make(Kind::kNot, negation()) : comparison();
}

Node ExpressionParser::comparison() {
  constexpr std::array kSigns{"==", "!=", "<", "<=", ">", ">=", "in"};
  Node left = arithmetic(0);
  std::optional<Node> chain;
  const auto sign_is_next = [&] {
    return (sees("not") && sees("in", 1)) || std::ranges::any_of(kSigns, [&](const char* sign) { return sees(sign); });
  };
  while (sign_is_next()) {
    const bool negated = accept("not");
    const std::string sign = next().text;
    Node right = arithmetic(0);
    // In a < b < c, b stands twice.
    if (sign_is_next() && right.height > 4) refuse("\"and\", after so long an operand,");
    Node shared = sign_is_next() ? right : Node();
    Node link = make(Kind::kOperator, std::exchange(left, std::move(shared)), std::move(right), sign);
    if (negated) link = make(Kind::kNot, std::move(link));
    chain = chain ? make(Kind::kAnd, std::move(*chain), std::move(link)) : std::move(link);
  }
  return chain ? std::move(*chain) : std::move(left);
}

Node ExpressionParser::arithmetic(size_t level) {
  // From the loosest to the tightest.
  constexpr std::array<std::string_view, 4> kLevels{"+ -", "~", "* / // %", "**"};
  if (level == kLevels.size()) return unary(true);
  Node node = arithmetic(level + 1);
  while (peek().kind == Lexeme::Kind::kSymbol && std::ranges::count(split(kLevels[level], ' '), peek().text) > 0) {
    const std::string sign = next().text;
    node = make(Kind::kOperator, std::move(node), arithmetic(level + 1), sign);
  }
  return node;
}

Node ExpressionParser::unary(bool with_filters) {
  const Level level(*this);
  Node node;
  if (sees("-") || sees("+")) {
    const std::string sign = next().text;
    node = make(Kind::kOperator, constant(size_t{0}), unary(false), sign);
  } else {
    node = postfix(primary());
  }
  while (with_filters && (sees("|") || sees("is"))) {
    node = next().text == "|" ? filter(std::move(node)) : test(std::move(node));
  }
  return node;
}

Node ExpressionParser::number() {
  const std::string& digits = peek().text;
  const std::optional<size_t> whole = parse_count(digits);
  const std::optional<double> real =
      digits.find_first_of(".eE") == std::string::npos ? std::nullopt : parse_number(digits);
  if (!real && whole.value_or(SIZE_MAX) > INT64_MAX) refuse("a smaller number");
  next();
  return constant(real ? Value(*real) : Value(whole.value_or(0)));
}

std::vector<Node> ExpressionParser::items_until(std::string_view closing) {
  std::vector<Node> items;
  while (!accept(closing)) {
    items.push_back(expression());
    if (closing == "}") {
      expect(":");
      items.push_back(expression());
    }
    if (!sees(closing)) expect(",");
  }
  return items;
}

Node ExpressionParser::primary() {
  if (peek().kind == Lexeme::Kind::kNumber) return number();
  if (peek().kind == Lexeme::Kind::kString) {
    std::string text;
    while (peek().kind == Lexeme::Kind::kString) text += next().text;
    return constant(std::move(text));
  }
  if (accept("true") || accept("True")) return constant(true);
  if (accept("false") || accept("False")) return constant(false);
  if (accept("none") || accept("None")) return constant(nullptr);
  if (accept("[")) return make(Kind::kList, items_until("]"));
  if (accept("{")) return make(Kind::kDict, items_until("}"));
  if (accept("(")) {
    Node inner = sees(")") ? make(Kind::kTuple) : sequence(&ExpressionParser::expression);
    expect(")");
    return inner;
  }
  return make(Kind::kName, std::vector<Node>(), expect(Lexeme::Kind::kName, "a value"));
}

Node ExpressionParser::postfix(Node node) {
  for (;;) {
    if (accept("(")) {
      node = with_arguments(Kind::kCall, std::move(node), "", true);
    } else if (accept("[")) {
      node = subscript(std::move(node));
    } else if (!accept(".")) {
      return node;
    } else if (peek().kind == Lexeme::Kind::kNumber) {
      node = make(Kind::kItem, std::move(node), number());
    } else {
      node = make(Kind::kAttribute, std::move(node), expect(Lexeme::Kind::kName, "a name"));
    }
  }
}

Node ExpressionParser::subscript(Node object) {
  constexpr size_t kSliceParts = 4;
  std::vector<Node> parts;
  parts.push_back(std::move(object));
  parts.push_back(sees(":") ? constant(nullptr) : expression());
  const bool slice = sees(":");
  while (slice && parts.size() < kSliceParts) {
    parts.push_back(accept(":") && !sees(":") && !sees("]") ? expression() : constant(nullptr));
  }
  expect("]");
  return make(slice ? Kind::kSlice : Kind::kItem, std::move(parts));
}

Node ExpressionParser::filter(Node value) {
  std::string name = expect(Lexeme::Kind::kName, "a filter's name");
  return with_arguments(Kind::kFilter, std::move(value), std::move(name), accept("("));
}

Node ExpressionParser::test(Node value) {
  const bool negated = accept("not");
  std::string name = expect(Lexeme::Kind::kName, "a test's name");
  const Lexeme::Kind kind = peek().kind;
  const bool bare_argument = kind == Lexeme::Kind::kString || kind == Lexeme::Kind::kNumber || sees("[") || sees("{") ||
                             (kind == Lexeme::Kind::kName && !sees("else") && !sees("or") && !sees("and"));
  Node node = bare_argument ? make(Kind::kTest, std::move(value), postfix(primary()), std::move(name))
                            : with_arguments(Kind::kTest, std::move(value), std::move(name), accept("("));
  return negated ? make(Kind::kNot, std::move(node)) : std::move(node);
}

Node ExpressionParser::with_arguments(Kind kind, Node first, std::string name, bool parenthesized) {
  std::vector<Node> parts;
  std::vector<std::string> keywords;
  parts.push_back(std::move(first));
  while (parenthesized && !accept(")")) {
    if (keywords.empty() && accept("*")) {
      parts.push_back(make(Kind::kSpread, expression()));
      if (!sees(")")) expect(",");
      continue;
    }
    if (accept("**")) {
      keywords.emplace_back();
    } else if (!keywords.empty() || sees("=", 1)) {
      keywords.push_back(expect(Lexeme::Kind::kName, "an argument's name"));
      expect("=");
    }
    parts.push_back(expression());
    if (!sees(")")) expect(",");
  }
  Node node = make(kind, std::move(parts), std::move(name));
  node.keywords = std::move(keywords);
  return node;
}

}  // namespace stagecoach::jinja
