#include "fuzz/tokenizer.h"

#include "fuzz/target.h"

using namespace stagecoach;

/// tokenizer.json, then after a 0 byte a text for it.
void take_input(std::string_view input, const test::Scratch& scratch) {
  const size_t cut = std::min(input.find('\0'), input.size());
  scratch.write("tokenizer.json", input.substr(0, cut));
  test::use_tokenizer(scratch.path(), input.substr(cut));
}
