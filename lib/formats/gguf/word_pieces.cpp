#include "formats/gguf/word_pieces.h"

#include <algorithm>

namespace stagecoach {

void describe_word_pieces(const TokenizerSpec& spec, std::span<std::string> tokens, GgufDraft& draft) {
  if (!std::ranges::equal(spec.normalizations, bert_normalizations(true, true, true, true), {}, &Normalization::kind,
                          &Normalization::kind)) {
    refuse_gguf("normalizer", "llama.cpp's WordPiece is that of uncased BERT, which lowercases and strips accents");
  }
  if (spec.split_rules.size() != 1 || spec.split_rules.front().pattern != kBertPattern) {
    refuse_gguf("pre-tokenizer", "llama.cpp's WordPiece has only BERT's");
  }
  const std::string prefix = spec.word_piece.value_or(WordPieceSpec()).prefix;
  for (size_t id = 0; id < tokens.size(); ++id) {
    std::string& token = tokens[id];
    if (std::ranges::count(spec.added_tokens, static_cast<Token>(id), &AddedToken::id) > 0) continue;
    token.starts_with(prefix) && token != prefix ? token.erase(0, prefix.size()) : token.insert(0, kMetaspace);
  }
  draft.keys.add_text("tokenizer.ggml.model", "bert");
  draft.keys.add_text("tokenizer.ggml.pre", "default");
}

void describe_unigram(const TokenizerSpec& spec, size_t vocab_size, GgufDraft& draft) {
  if (!spec.metaspace || spec.metaspace->prepend == Metaspace::Prepend::kNever) {
    refuse_gguf("pre-tokenizer", "llama.cpp's Unigram needs a Metaspace that starts each word with a space");
  }
  bool squeezes = !spec.split_rules.empty();
  for (const Normalization& step : spec.normalizations) {
    using enum Normalization::Kind;
    if (step.kind == kCharacterMap) {
      draft.keys.add_bytes("tokenizer.ggml.precompiled_charsmap", step.map->bytes());
    } else if (step.kind == kReplaceSpaces || step.kind == kStripStart || step.kind == kStripEnd) {
      squeezes = true;
    } else {
      refuse_gguf("normalizer", "llama.cpp's Unigram has only the precompiled one");
    }
  }
  std::vector<float> scores(spec.scores.begin(), spec.scores.end());
  scores.resize(vocab_size);
  draft.keys.add_text("tokenizer.ggml.model", "t5");
  draft.keys.add_text("tokenizer.ggml.pre", "default");
  draft.keys.add_numbers("tokenizer.ggml.scores", scores);
  draft.keys.add_flag("tokenizer.ggml.add_space_prefix", true);
  draft.keys.add_flag("tokenizer.ggml.remove_extra_whitespaces", squeezes);
}

}  // namespace stagecoach
