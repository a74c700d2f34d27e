#pragma once

#include "text/jinja/lexer.h"
#include "text/jinja/syntax.h"

namespace stagecoach::jinja {

/// Reads expressions, and gives the reader of statements its lexemes.
class ExpressionParser {
 protected:
  /// Counts a level of the parser's own recursion.
  class Level {
   public:
    explicit Level(ExpressionParser& parser) : depth_(parser.depth_) { parser.require_nesting(++depth_); }
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;
    ~Level() { --depth_; }

   private:
    size_t& depth_;
  };

  explicit ExpressionParser(std::string_view source) : lexemes_(scan(source)) {}

  const Lexeme& peek(size_t ahead = 0) const { return lexemes_[std::min(at_ + ahead, lexemes_.size() - 1)]; }
  const Lexeme& next() { return lexemes_[std::min(at_++, lexemes_.size() - 1)]; }
  /// Whether that name or symbol comes next.
  bool sees(std::string_view word, size_t ahead = 0) const;
  bool accept(std::string_view word);
  void expect(std::string_view word);
  std::string expect(Lexeme::Kind kind, std::string_view wanted);
  [[noreturn]] void refuse(std::string_view wanted) const;

  Node make(Node::Kind kind, std::vector<Node> parts = {}, std::string name = {}) const;
  Node make(Node::Kind kind, Node first, std::string name = {}) const;
  Node make(Node::Kind kind, Node first, Node second, std::string name = {}) const;
  Node constant(Value value) const;

  Node expression();
  /// One that ends before an `if`.
  Node disjunction();
  /// What `item` reads, or a tuple of several.
  Node sequence(Node (ExpressionParser::*item)());
  Node target();
  /// A filter's name and arguments.
  Node filter(Node value);

 private:
  void require_nesting(size_t depth) const;
  Node conjunction();
  Node negation();
  Node comparison();
  Node arithmetic(size_t level);
  Node unary(bool with_filters);
  Node primary();
  Node number();
  std::vector<Node> items_until(std::string_view closing);
  Node postfix(Node node);
  Node subscript(Node object);
  Node test(Node value);
  /// After the opening parenthesis, if `parenthesized`.
  Node with_arguments(Node::Kind kind, Node first, std::string name, bool parenthesized);

  std::vector<Lexeme> lexemes_;
  size_t at_ = 0;
  size_t depth_ = 0;
};

}  // namespace stagecoach::jinja
