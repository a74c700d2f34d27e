#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/file.h"
#include "text/added_tokens.h"
#include "text/bpe.h"
#include "text/model_use.h"
#include "text/normalization.h"
#include "text/splitter.h"
#include "text/text_template.h"
#include "text/word_piece.h"

// What a Hugging Face folder says about its tokenizer.

namespace stagecoach {

/// The pre-tokenizer that writes each space as `kMetaspace`.
struct Metaspace {
  /// Which runs of text between added tokens get one in front, if they start with none.
  enum class Prepend { kAlways, kFirst, kNever };
  Prepend prepend = Prepend::kAlways;
  bool splits = true;
};

/// The parts of a `tokenizer.json`, in the order that text passes through them.
struct TokenizerSpec {
  std::vector<AddedToken> added_tokens;
  std::vector<Normalization> normalizations;
  std::optional<Metaspace> metaspace;
  std::vector<SplitRule> split_rules;
  /// WordPiece and Unigram use only its tokens, and have one of the next two besides.
  BpeSpec model;
  std::optional<WordPieceSpec> word_piece;
  std::vector<double> scores;
  TextTemplate text_template;

  bool is_bpe() const { return !word_piece && scores.empty(); }
};

/// A part that is not implemented is an `InputError` that names it.
TokenizerSpec read_tokenizer_spec(const fs::path& path);
// From the files of a folder that has no tokenizer.json, and the settings beside them.
/// BERT's vocab.txt.
TokenizerSpec read_word_list(const fs::path& path);
/// vocab.json, with the merges.txt beside it.
TokenizerSpec read_merge_list(const fs::path& path);
/// tokenizer.model.
TokenizerSpec read_sentence_piece(const fs::path& path);

/// The first of those four files that the folder has, and what it holds.
std::optional<fs::path> tokenizer_file_in(const fs::path& model_folder);
std::optional<TokenizerSpec> find_tokenizer_spec(const fs::path& model_folder);

/// Accents are stripped if text is lowercased, unless `strips_accents` says otherwise.
std::vector<Normalization> bert_normalizations(bool cleans, bool spaces_ideographs, std::optional<bool> strips_accents,
                                               bool lowercases);

/// Adds the tokens that only tokenizer_config.json or added_tokens.json lists. As in `transformers`, one that the
/// vocabulary lacks takes the next free id.
void add_listed_tokens(const fs::path& model_folder, TokenizerSpec& spec);

/// The length at which the tokenizer cuts a whole text, and at which end.
TextRules read_cutting(const fs::path& model_folder);

/// Such as "eos_token", with their text.
std::map<std::string, std::string> read_special_tokens(const fs::path& model_folder);
/// These give nothing if the folder, the file or the key is absent.
std::optional<std::string> read_eos_token(const fs::path& model_folder);
std::optional<Token> read_eos_token_id(const fs::path& model_folder);
/// `name` is "default" or "tool_use". It comes `without_preamble`.
std::optional<std::string> read_chat_template(const fs::path& model_folder, const std::string& name = "default");

}  // namespace stagecoach
