#include "fuzz/target.h"
#include "fuzz/tokenizer.h"

using namespace stagecoach;

/// tokenizer_config.json, then vocab.json and merges.txt, or else tokenizer.model. A 0 byte follows each JSON file.
void take_input(std::string_view input, const test::Scratch& scratch) {
  const auto take = [&] {
    const std::string_view first = input.substr(0, input.find('\0'));
    input.remove_prefix(std::min(first.size() + 1, input.size()));
    return first;
  };
  const std::string_view settings = take();
  const std::string folder = input.starts_with('{') ? "merges/" : "pieces/";
  scratch.write(folder + "tokenizer_config.json", settings);
  if (input.starts_with('{')) {
    scratch.write("merges/vocab.json", take());
    scratch.write("merges/merges.txt", input);
  } else {
    scratch.write("pieces/tokenizer.model", input);
  }
  test::use_tokenizer(scratch / folder, " the <x> inn");
}
