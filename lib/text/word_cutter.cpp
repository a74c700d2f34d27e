#include "text/word_cutter.h"

#include <charconv>

#include "base/error.h"
#include "base/strings.h"
#include "text/tokenizer_files.h"

namespace stagecoach {

WordCutter::WordCutter(const TokenizerSpec& spec, std::string_view where)
    : plain_(spec.model.spelling == Spelling::kPlain), byte_fallback_(spec.model.byte_fallback) {
  if (spec.is_bpe()) {
    model_.emplace<Bpe>(spec.model, where);
    return;
  }
  const Vocabulary& pieces = vocabulary_.emplace(spec.model.texts, spec.model.ids, Spelling::kPlain);
  const std::optional<Token> unknown = pieces.find(spec.model.unknown);
  if (!unknown) throw InputError("{} lacks its token for unknown text, \"{:.40}\".", where, spec.model.unknown);
  if (spec.word_piece) {
    model_.emplace<WordPiece>(*spec.word_piece, pieces, *unknown);
  } else {
    model_.emplace<Unigram>(spec.scores, pieces, *unknown);
  }
}

const Vocabulary& WordCutter::vocabulary() const {
  return vocabulary_ ? *vocabulary_ : std::get<Bpe>(model_).vocabulary();
}

void WordCutter::encode(std::string_view word, std::vector<Token>& ids, std::vector<Bpe::Symbol>& scratch) const {
  if (const auto* bpe = std::get_if<Bpe>(&model_)) return bpe->encode(word, ids, scratch);
  if (const auto* pieces = std::get_if<WordPiece>(&model_)) return pieces->encode(word, ids);
  std::get<Unigram>(model_).encode(word, ids);
}

std::string WordCutter::decode(Token id) const {
  const std::string_view bytes = vocabulary().bytes(id);
  if (!plain_ || bytes.empty()) return std::string(bytes);
  if (const auto* pieces = std::get_if<WordPiece>(&model_)) return pieces->decode(id);
  unsigned char byte = 0;
  const bool is_byte = byte_fallback_ && bytes.size() == 6 && bytes.starts_with("<0x") && bytes[5] == '>' &&
                       std::from_chars(&bytes[3], &bytes[5], byte, 16).ptr == &bytes[5];
  return is_byte ? std::string(1, static_cast<char>(byte)) : replace_all(bytes, kMetaspace, " ");
}

}  // namespace stagecoach
