#include <doctest/doctest.h>

#include "base/error.h"
#include "data/helpers.h"
#include "text/tokenizer.h"

namespace stagecoach::test {

TEST_CASE("tokens that only the config or added_tokens.json lists are tokens, with the ids that transformers gives") {
  const Scratch folder;
  fs::copy(tokenizer_folder("chat") / "tokenizer.json", folder.path());
  const auto encode = [&](std::string_view text) { return Tokenizer::load(folder.path(), 400).encode(text); };
  const Ids spelt = encode("<call>");
  const Token x = encode("x").at(0);
  const auto next = static_cast<Token>(kChatVocab);

  folder.write("added_tokens.json", R"({"<said>": 321, "<call>": 320, "<|im_end|>": 2})");
  CHECK(encode("<call>x<said><|im_end|>") == Ids{next, x, next + 1, kEndOfTurn});
  CHECK(Tokenizer::load(folder.path(), 400).decode(next) == "<call>");
  CHECK(Tokenizer::load(folder.path(), 400, [](TokenizerSpec&) {}).encode("<call>") == spelt);

  // The config's list replaces the older file, and a gap in its ids closes.
  folder.write("tokenizer_config.json", R"({"added_tokens_decoder": {"350": {"content": "<said>", "lstrip": true}}})");
  CHECK(encode("x  <said>") == Ids{x, next});
  CHECK(encode("<call>") == spelt);

  folder.write("tokenizer_config.json", R"({"added_tokens_decoder": {"many": 1}})");
  CHECK(contains(message_of<InputError>([&] { encode("x"); }), "tokenizer_config.json"));
}

}  // namespace stagecoach::test
