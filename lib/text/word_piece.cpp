#include "text/word_piece.h"

#include <algorithm>

#include "text/unicode.h"

namespace stagecoach {

void WordPiece::encode(std::string_view word, std::vector<Token>& ids) const {
  const auto characters = std::ranges::count_if(word, [](char byte) { return (byte & 0xc0) != 0x80; });
  if (static_cast<size_t>(characters) > spec_.most_characters) return ids.push_back(unknown_);
  const size_t first = ids.size();
  std::string piece;
  while (!word.empty()) {
    piece = ids.size() == first ? "" : spec_.prefix;
    const size_t marked = piece.size();
    piece += word;
    std::optional<Token> id;
    while (piece.size() > marked && !(id = vocabulary_.find(piece))) {
      piece.resize(character_start(piece, piece.size() - 1));
    }
    if (!id) {
      ids.resize(first);
      return ids.push_back(unknown_);
    }
    ids.push_back(*id);
    word.remove_prefix(piece.size() - marked);
  }
}

std::string WordPiece::decode(Token id) const {
  const std::string_view piece = vocabulary_.bytes(id);
  return piece.starts_with(spec_.prefix) ? std::string(piece.substr(spec_.prefix.size())) : " " + std::string(piece);
}

}  // namespace stagecoach
