#include <algorithm>

#include "text/jinja/expression_parser.h"

namespace stagecoach::jinja {
namespace {

class StatementParser : ExpressionParser {
 public:
  explicit StatementParser(std::string_view source) : ExpressionParser(source) {}

  /// Reads up to a tag whose name is among `ends`, and leaves that name to come next. Without any, up to the end.
  Node body(std::initializer_list<std::string_view> ends) {
    const Level level(*this);
    std::vector<Node> statements;
    for (;;) {
      if (peek().kind == Lexeme::Kind::kEnd && ends.size() > 0) refuse(fmt::format("\"{}\"", *ends.begin()));
      const Lexeme& opening = next();
      const auto is_next = [&](std::string_view end) { return sees(end); };
      if (opening.kind == Lexeme::Kind::kEnd ||
          (opening.kind == Lexeme::Kind::kTag && std::ranges::any_of(ends, is_next))) {
        return make(Kind::kBody, std::move(statements));
      }
      if (opening.kind == Lexeme::Kind::kText) {
        statements.push_back(make(Kind::kPrint, constant(opening.text)));
        continue;
      }
      statements.push_back(opening.kind == Lexeme::Kind::kTag ? statement() : make(Kind::kPrint, values()));
      statements.back().line = opening.line;
      close();
    }
  }

 private:
  using Kind = Node::Kind;

  void close() { expect(Lexeme::Kind::kClose, "the end of the tag"); }
  Node values() { return sequence(&StatementParser::expression); }

  /// From the end of this tag to the name of the one that closes it.
  Node block(std::string_view end) {
    close();
    Node inner = body({end});
    next();
    return inner;
  }

  Node statement() {
    const size_t line = peek().line;
    const std::string name = expect(Lexeme::Kind::kName, "a statement's name");
    if (name == "if") return conditional();
    if (name == "for") return loop();
    if (name == "set") return assignment();
    if (name == "macro") return macro();
    if (name == "with") return scope();
    if (name == "filter") return make(Kind::kPrint, captured("endfilter", true));
    if (name == "generation") return make(Kind::kGeneration, block("endgeneration"));
    if (name == "break" || name == "continue") return make(name == "break" ? Kind::kBreak : Kind::kContinue);
    const bool stray = name.starts_with("end") || name == "else" || name == "elif";
    throw LineError(line, fmt::format("\"{:.40}\" {}.", name, stray ? "closes nothing here" : "is not implemented"));
  }

  Node conditional() {
    std::vector<Node> parts;
    do {
      parts.push_back(values());
      close();
      parts.push_back(body({"endif", "elif", "else"}));
    } while (accept("elif"));
    if (next().text == "else") {
      parts.push_back(constant(true));
      parts.push_back(block("endif"));
    }
    return make(Kind::kIf, std::move(parts));
  }

  Node loop() {
    std::vector<Node> parts;
    parts.push_back(sequence(&StatementParser::target));
    expect("in");
    parts.push_back(sequence(&StatementParser::disjunction));
    parts.push_back(accept("if") ? expression() : constant(true));
    if (sees("recursive")) throw LineError(peek().line, "a recursive loop is not implemented.");
    close();
    parts.push_back(body({"endfor", "else"}));
    parts.push_back(next().text == "else" ? block("endfor") : make(Kind::kBody));
    return make(Kind::kFor, std::move(parts));
  }

  /// A block's text, through the filters that its tag names.
  Node captured(std::string_view end, bool filter_is_next) {
    Node node = make(Kind::kCapture);
    while (std::exchange(filter_is_next, false) || accept("|")) node = filter(std::move(node));
    Node inner = make(Kind::kCapture, block(end));
    Node* place = &node;
    for (; place->kind == Kind::kFilter; place = place->parts.data()) place->height += inner.height;
    *place = std::move(inner);
    return node;
  }

  Node assignment() {
    Node names = sequence(&StatementParser::target);
    return make(Kind::kSet, std::move(names), accept("=") ? values() : captured("endset", false));
  }

  Node scope() {
    std::vector<Node> statements;
    while (peek().kind != Lexeme::Kind::kClose) {
      if (!statements.empty()) expect(",");
      Node name = target();
      expect("=");
      statements.push_back(make(Kind::kSet, std::move(name), expression()));
    }
    statements.push_back(block("endwith"));
    return make(Kind::kScope, make(Kind::kBody, std::move(statements)));
  }

  Node macro() {
    std::string name = expect(Lexeme::Kind::kName, "the macro's name");
    std::vector<std::string> parameters;
    std::vector<Node> parts;
    for (expect("("); !accept(")");) {
      parameters.push_back(expect(Lexeme::Kind::kName, "a parameter's name"));
      parts.push_back(accept("=") ? expression() : constant({}));
      if (!sees(")")) expect(",");
    }
    parts.push_back(block("endmacro"));
    Node node = make(Kind::kMacro, std::move(parts), std::move(name));
    node.keywords = std::move(parameters);
    return node;
  }
};

}  // namespace

Node parse(std::string_view source) { return StatementParser(source).body({}); }

}  // namespace stagecoach::jinja
