#include "text/added_tokens.h"

#include <algorithm>
#include <span>

#include "text/unicode.h"

namespace stagecoach {

AddedTokenFinder::AddedTokenFinder(std::vector<AddedToken> tokens) : tokens_(std::move(tokens)) {
  std::erase_if(tokens_, [](const AddedToken& token) { return token.text.empty(); });
  std::ranges::sort(tokens_, {}, &AddedToken::text);
  for (const AddedToken& token : tokens_) starts_token_[static_cast<unsigned char>(token.text[0])] = true;
}

const AddedToken* AddedTokenFinder::longest_prefix(std::string_view text) const {
  const AddedToken* longest = nullptr;
  std::span<const AddedToken> candidates = tokens_;  // those that start with the first `depth` bytes
  for (size_t depth = 0; depth < text.size() && !candidates.empty(); ++depth) {
    const auto next_byte = [&](const AddedToken& token) {
      return depth < token.text.size() ? static_cast<unsigned char>(token.text[depth]) : -1;
    };
    const int byte = static_cast<unsigned char>(text[depth]);
    const auto begin =
        std::ranges::partition_point(candidates, [&](const AddedToken& token) { return next_byte(token) < byte; });
    const auto end = std::partition_point(begin, candidates.end(),
                                          [&](const AddedToken& token) { return next_byte(token) == byte; });
    candidates = {begin, end};
    if (!candidates.empty() && candidates.front().text.size() == depth + 1) longest = &candidates.front();
  }
  return longest;
}

void AddedTokenFinder::split(std::string_view text, FunctionRef<void(Token, size_t)> found,
                             FunctionRef<void(std::string_view)> between) const {
  size_t done = 0;
  for (size_t at = 0; at < text.size();) {
    const AddedToken* token =
        starts_token_[static_cast<unsigned char>(text[at])] ? longest_prefix(text.substr(at)) : nullptr;
    if (token == nullptr) {
      ++at;
      continue;
    }
    const size_t start = at;
    at += token->text.size();
    const std::string_view after = text.substr(at);
    if (token->single_word && (is_word(last_character(text.substr(0, start))) || is_word(first_character(after)))) {
      continue;
    }
    std::string_view before = text.substr(done, start - std::min(start, done));
    if (token->lstrip) before = strip_end(before, is_space);
    if (!before.empty()) between(before);
    found(token->id, at);
    done = token->rstrip ? text.size() - strip_start(after, is_space).size() : at;
  }
  if (done < text.size()) between(text.substr(done));
}

}  // namespace stagecoach
