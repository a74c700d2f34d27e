#pragma once

#include <nlohmann/json.hpp>

#include "base/json.h"
#include "text/tokenizer_files.h"

namespace stagecoach {

/// What a folder without tokenizer.json says beside its vocabulary. There, the tokenizer's class in `transformers`
/// decides how text is cut.
class TokenizerSettings {
 public:
  /// `vocabulary` is the file that they complete.
  explicit TokenizerSettings(fs::path vocabulary);

  /// The class without its ending, such as "GPT2". Empty if none is named.
  std::string family() const;
  std::string model_type() const;
  /// Nothing if the key is absent.
  std::optional<bool> flag(const char* key) const;
  [[noreturn]] void refuse_family() const;

  /// Gives `spec` the tokens that the folder lists, and the special ones. `usual` has those of the roles, such as
  /// "eos_token", that the folder need not name. Returns the id of each role.
  std::map<std::string, Token> add_tokens(TokenizerSpec& spec, std::map<std::string, std::string> usual) const;
  /// Puts the start and end tokens around a text, as "add_bos_token" and "add_eos_token" say.
  void set_template(TokenizerSpec& spec, const std::map<std::string, Token>& ids) const;

 private:
  fs::path vocabulary_;
  Json config_;
};

}  // namespace stagecoach
