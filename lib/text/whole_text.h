#pragma once

#include "text/model_use.h"
#include "text/tokenizer.h"

namespace stagecoach {

/// The ids that a classifier or an embedding model reads.
struct WholeText {
  /// One of the second token type has `kSecondType` set.
  std::vector<Token> ids;
  /// So many of the first belong to a prompt, and are not pooled.
  size_t unpooled = 0;
  bool cut = false;
};

/// From a text, or a pair of them, to ids, as `transformers` and sentence-transformers do it. Any number of threads
/// may use one at once.
class WholeTextEncoder {
 public:
  /// A text is cut to `longest` ids.
  WholeTextEncoder(const fs::path& model_folder, size_t vocab_size, TextRules rules, size_t longest);

  WholeText encode(std::string_view text, const std::string& prompt = "") const;
  /// One text, or a pair.
  WholeText encode_texts(const std::vector<std::string>& texts) const;

  const TextRules& rules() const { return rules_; }

 private:
  std::vector<Token> ids_of(std::string_view text) const;
  WholeText fill(const std::vector<TextTemplate::Part>& parts, std::vector<Token> first,
                 std::vector<Token> second) const;

  Tokenizer tokenizer_;
  TextRules rules_;
  size_t longest_;
};

}  // namespace stagecoach
