// Against the answers of `tokenizers` and `transformers`, which tests/fixtures/tokenizers/make.py records.

#include <doctest/doctest.h>

#include <nlohmann/json.hpp>

#include "base/json.h"
#include "helpers.h"
#include "text/tokenizer.h"

namespace stagecoach::test {
namespace {

TEST_CASE("ids equal those of the tokenizers library, or of SentencePiece") {
  const Json answers = read_json_object(fixture("tokenizers/answers.json"));
  const std::vector<std::string> texts = answers["texts"];
  REQUIRE(texts.size() > 30);
  for (const std::string name : {"chat", "split", "sparse", "pieces", "old-pieces", "merge-list", "sentence-piece"}) {
    const Tokenizer tokenizer = Tokenizer::load(tokenizer_folder(name), 512);
    for (size_t i = 0; i < texts.size(); ++i) {
      INFO(name, ": ", texts[i]);
      CHECK(tokenizer.encode(texts[i]) == answers[name]["ids"][i].get<Ids>());
    }
    CHECK(tokenizer.encode_prompt(texts[0]) == answers[name]["first_as_prompt"].get<Ids>());
  }
}

TEST_CASE("a merges.txt that has lost its merges is refused") {
  const Scratch scratch;
  fs::copy(tokenizer_folder("merge-list"), scratch.path());
  scratch.write("merges.txt", "#version: 0.2\n");
  CHECK(contains(message_of<InputError>([&] { Tokenizer::load(scratch.path(), 512); }), "holds no merges"));
}

TEST_CASE("a chat's ids equal those of apply_chat_template") {
  const Scratch scratch;
  const Json chats = read_json_object(fixture("tokenizers/answers.json"))["chats"];
  REQUIRE(chats.size() == 2);
  const auto ids_of = [&](const Json& chat) {
    return all_ids(chat_options({scratch.write("chat.jsonl", dump_json(chat))}));
  };
  CHECK(ids_of(chats[0]) == chats[0]["ids"].get<Ids>());

  // Its first answer starts with line breaks, which join the prompt's last one only once that answer is context.
  const Ids whole = chats[1]["ids"];
  const Ids learnt = ids_of(chats[1]);
  REQUIRE(learnt.size() > whole.size());
  CHECK(std::ranges::equal(std::span(learnt).last(whole.size()), whole));
}

}  // namespace
}  // namespace stagecoach::test
