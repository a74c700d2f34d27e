#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "text/text_template.h"

namespace stagecoach {

struct TokenizerSpec;

/// Text to ids and back: BPE, WordPiece or Unigram from a model's files, or a token for each byte.
/// Any number of threads may use one at once.
class Tokenizer {
 public:
  /// An empty path, or a folder with no tokenizer, gives the byte tokenizer if `vocab_size` is 256.
  static Tokenizer load(const fs::path& model_folder, size_t vocab_size);
  /// The same, with `complete` in place of `add_listed_tokens`.
  static Tokenizer load(const fs::path& model_folder, size_t vocab_size, FunctionRef<void(TokenizerSpec&)> complete);

  Tokenizer(Tokenizer&&) noexcept;
  Tokenizer& operator=(Tokenizer&&) noexcept;
  ~Tokenizer();

  /// Recognises added and special tokens in `text`, and adds none.
  /// Text that is not UTF-8, or that needs an id outside the model's vocabulary, is an `InputError`.
  std::vector<Token> encode(std::string_view text) const;
  /// The same for text that goes on from other text, so that SentencePiece's space is not put before it.
  std::vector<Token> encode_continuation(std::string_view text) const;
  /// `encode`, after what the post-processor puts first, such as Llama's BOS, unless the text starts with that.
  /// Not for a chat's text, whose template decides.
  std::vector<Token> encode_prompt(std::string_view text) const;
  /// `encode`. Each of `spans`, which are in order, is turned from bytes into the tokens that hold any of those.
  std::vector<Token> encode_spans(std::string_view text, std::vector<Range>& spans) const;

  /// The special tokens around a whole text, or a pair.
  const TextTemplate& text_template() const;

  /// Whether `encode` puts a space before a text, which is then not part of an answer.
  bool adds_first_space() const;

  /// Raw bytes, which may be part of a character. Empty for an id that the tokenizer lacks.
  std::string decode(Token token) const;
  /// The token that decodes to exactly `token_text`.
  std::optional<Token> find(std::string_view token_text) const;
  /// Whether it is an added or special token, which no plain text is made of.
  bool is_added(Token token) const;
  /// The tokenizer config's `eos_token`, else the model config's first `eos_token_id`.
  std::optional<Token> end_of_text() const { return end_of_text_; }

  /// An offset at or after `from` where the two sides, encoded apart, give the ids of the whole,
  /// whatever text follows. Nothing if there is none far enough from the end to tell.
  std::optional<size_t> next_cut(std::string_view text, size_t from) const;
  /// How far from the end of its text `next_cut` stops looking, in bytes.
  size_t cut_margin() const;

 private:
  struct Stages;

  Tokenizer(std::unique_ptr<const Stages> stages, size_t vocab_size);

  std::vector<Token> encode_part(std::string_view text, bool continues) const;
  void require_in_vocabulary(std::span<const Token> ids) const;

  std::unique_ptr<const Stages> stages_;  ///< null for the byte tokenizer
  size_t vocab_size_;
  std::optional<Token> end_of_text_;
};

}  // namespace stagecoach
