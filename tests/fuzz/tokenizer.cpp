#include "text/tokenizer.h"

#include "fuzz/target.h"

using namespace stagecoach;

/// tokenizer.json, then after a 0 byte a text for it.
void take_input(std::string_view input, const test::Scratch& scratch) {
  const size_t cut = std::min(input.find('\0'), input.size());
  scratch.write("tokenizer.json", input.substr(0, cut));
  const Tokenizer tokenizer = Tokenizer::load(scratch.path(), 512);
  const std::string text = "the  café <s>\n12" + std::string(input.substr(cut));
  for (const Token token : tokenizer.encode_prompt(text)) tokenizer.decode(token);
  std::vector<Range> spans{{3, text.size()}};
  tokenizer.encode_spans(text, spans);
  tokenizer.next_cut(text, 1);
}
