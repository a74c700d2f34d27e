#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/file.h"
#include "text/added_tokens.h"
#include "text/bpe.h"
#include "text/splitter.h"

// What a Hugging Face folder says about its tokenizer.

namespace stagecoach {

/// The parts of a `tokenizer.json`, in the order that text passes through them.
struct TokenizerSpec {
  std::vector<AddedToken> added_tokens;
  bool nfc = false;
  std::vector<SplitRule> split_rules;
  BpeSpec bpe;
  std::vector<Token> before_prompt;
  std::vector<Token> after_prompt;
};

/// Any kind but byte-level BPE is an `InputError` that names it.
TokenizerSpec read_tokenizer_spec(const fs::path& path);

/// Adds the tokens that only tokenizer_config.json or added_tokens.json lists. As in `transformers`, one that the
/// vocabulary lacks takes the next free id.
void add_listed_tokens(const fs::path& model_folder, TokenizerSpec& spec);

/// These give nothing if the folder, the file or the key is absent.
std::optional<std::string> read_eos_token(const fs::path& model_folder);
std::optional<Token> read_eos_token_id(const fs::path& model_folder);
std::optional<std::string> read_chat_template(const fs::path& model_folder);

}  // namespace stagecoach
