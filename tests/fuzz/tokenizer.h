#pragma once

#include "text/tokenizer.h"

namespace stagecoach::test {

inline void use_tokenizer(const fs::path& folder, std::string_view more_text) {
  const Tokenizer tokenizer = Tokenizer::load(folder, 512);
  const std::string text = "the  café <s>\n12" + std::string(more_text);
  for (const Token token : tokenizer.encode_prompt(text)) tokenizer.decode(token);
  std::vector<Range> spans{{3, text.size()}};
  tokenizer.encode_spans(text, spans);
  tokenizer.next_cut(text, 1);
}

}  // namespace stagecoach::test
