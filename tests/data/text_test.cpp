#include <doctest/doctest.h>

#include "data/containers/data_text.h"
#include "helpers.h"
#include "text/tokenizer.h"

namespace stagecoach::test {
namespace {

using namespace std::string_literals;

TEST_CASE("sample i is tokens [i*T, i*T + T]") {
  const Scratch scratch;
  DataOptions options = byte_options({scratch.write("a.txt", "abcdefghijk")});
  const auto whole = open_dataset(options, Threads());
  CHECK(whole->summary().samples == 2);
  CHECK(whole->summary().targets == 8);
  CHECK(!whole->summary().examples);
  CHECK(sample_at(*whole, 1).tokens == Ids{'e', 'f', 'g', 'h'});
  CHECK(sample_at(*whole, 1).labels == Ids{'f', 'g', 'h', 'i'});
  CHECK_THROWS_AS(sample_at(*whole, 2), Error);

  options.keep_short_tail = true;
  const auto with_tail = open_dataset(options, Threads());
  CHECK(with_tail->summary().samples == 3);
  CHECK(with_tail->summary().targets == 10);
  CHECK(sample_at(*with_tail, 2).tokens == Ids{'i', 'j'});
  CHECK(sample_at(*with_tail, 2).labels == Ids{'j', 'k'});
}

TEST_CASE("documents are joined by the end of text, and token files are used as they are") {
  const Scratch scratch;
  const Tokenizer tokenizer = Tokenizer::load(tokenizer_folder("chat"), kChatVocab);
  const fs::path text = scratch.write("a.txt", "the inn\r\n");
  const fs::path records = scratch.write("b.jsonl", "{\"text\": \"one\"}\n{\"text\": \"two\", \"prompt\": null}\n");
  const fs::path tokens = scratch.write("c.bin", "\7\0\x2c\1"s);
  const DataOptions options = chat_options({text, records, tokens, text}, 1000);
  const Ids expected =
      joined({tokenizer.encode("the inn\n<|endoftext|>one<|endoftext|>two"), {7, 300}, tokenizer.encode("the inn\n")});
  CHECK(all_ids(options) == expected);
  const auto dataset = open_dataset(chat_options(options.files, expected.size() - 1), Threads());
  CHECK(sample_at(*dataset, 0).labels == Ids(expected.begin() + 1, expected.end()));
  CHECK(all_ids(byte_options({records})) == Ids{'o', 'n', 'e', 't', 'w', 'o'});
}

TEST_CASE("a text read in pieces by several threads has the ids of the whole") {
  const Scratch scratch;
  const Tokenizer tokenizer = Tokenizer::load(tokenizer_folder("chat"), kChatVocab);
  const std::string words = random_text(RandomKey(1), {"the", " ", "\n", "é", "馬", "12", "'s", "<|im_end|>"}, 130000);
  const std::string text = words + std::string(kMiB, 'a') + words;
  const Ids whole = tokenizer.encode(text);
  for (const size_t threads : {1U, 3U}) {
    CHECK((all_ids(chat_options({scratch.write("a.txt", text)}), threads) == whole));
  }
}

TEST_CASE("JSON Lines read the same however they were saved") {
  const Scratch scratch;
  const std::string a = R"({"text": "a"})";
  const std::string b = R"({"id": 2, "text": "b"})";
  const std::string bom = "\xef\xbb\xbf";
  std::string utf16 = "\xff\xfe";
  for (const char c : fmt::format("{}\r\n{}", a, b)) utf16 += {c, '\0'};
  const std::vector<std::string> savings{a + "\n" + b, bom + a + "\r\n" + bom + b + "\r\n",
                                         "\n" + a + " \n \t\n\n" + b + "\n\n", a + "\r" + b + "\r", utf16};
  for (const std::string& saved : savings) {
    CHECK(all_ids(byte_options({scratch.write("mes données/A.JSONL", saved)})) == Ids{'a', 'b'});
  }
}

TEST_CASE("lines are counted across the reader's pieces") {
  const Scratch scratch;
  for (size_t length = kMiB - 5; length <= kMiB; ++length) {
    const std::string first = R"({"text": ")" + std::string(length - 12, 'x') + "\"}";
    CHECK(
        contains(refusal(byte_options({scratch.write("a.jsonl", first + "\r\n\r\ny")})), "a.jsonl, line 3: not valid"));
  }
}

TEST_CASE("carriage returns are left out, unless --line-ends keep is given") {
  const Scratch scratch;
  for (const size_t length : {size_t{9}, kMiB - 1, kMiB}) {
    const std::string line(length, 'x');
    DataOptions options = byte_options({scratch.write("a.txt", line + "\r\nb\r\n\r\nc\rd")});
    CHECK(warnings_of(options).empty());
    CHECK((all_ids(options) == all_ids(byte_options({scratch.write("b.txt", line + "\nb\n\nc\nd")}))));
    options.reading.plain_newlines = false;
    CHECK(std::ranges::count(all_ids(options), '\r') == 4);
  }
}

TEST_CASE("a start token comes once before each document and example, and an end token once after") {
  const Scratch scratch;
  const Tokenizer tokenizer = Tokenizer::load(tokenizer_folder("pieces"), 512);
  const auto ids_of = [&](const char* name, std::string_view contents) {
    return all_ids({{scratch.write(name, contents)}, tokenizer_folder("pieces"), 512, 64});
  };
  CHECK(ids_of("a.txt", "the inn") == tokenizer.encode_prompt("the inn"));

  CHECK(ids_of("a.jsonl", "{\"text\": \"the</s>\"}\n{\"text\": \"inn\"}") ==
        joined({tokenizer.encode_prompt("the</s>"), tokenizer.encode_prompt("inn")}));
  const Ids whole = tokenizer.encode_prompt("the inn</s>");
  CHECK(whole[0] == tokenizer.find("<s>"));
  CHECK(ids_of("a.jsonl", R"({"prompt": "the", "completion": " inn"})") == whole);
  CHECK(ids_of("a.jsonl", R"({"prompt": "the", "completion": " inn</s>"})") == whole);
  const std::string text = random_text(RandomKey(2), {"the", " ", "  ", "\n", "é", "馬", "12", "</s>"}, 200000);
  CHECK((ids_of("a.txt", "a" + text) == tokenizer.encode_prompt("a" + text)));
}

TEST_CASE("a line past the limit is refused") {
  const Scratch scratch;
  const fs::path path = scratch.write("a.jsonl", "\n" + std::string(Reading().most_record_bytes + 1, 'x'));
  CHECK(contains(refusal(byte_options({path})), "a.jsonl, line 2: the line is longer than the limit of 64"));
}

TEST_CASE("missing, empty, short and wrongly encoded data is refused with what would work") {
  const Scratch scratch;
  const auto refuse = [&](const char* name, std::string_view contents) {
    DataOptions options = byte_options({scratch.write(name, contents)});
    options.flag = "--val-data";
    return refusal(options);
  };
  CHECK(contains(refusal(byte_options({})), "--data needs at least one file"));
  CHECK(contains(refusal(byte_options({scratch / "gone.txt"})), "gone.txt: No such file"));
  CHECK(contains(refuse("a.txt", ""), "a.txt is empty"));
  CHECK(contains(refuse("a.jsonl", "\n \n"), "a.jsonl is empty"));
  CHECK(contains(refuse("a.txt", "abcd"), "--val-data"));
  CHECK(contains(refuse("a.txt", "abcd"), "use --seq-len 3 or less"));
  CHECK(contains(refuse("a.txt", "a"), "at least 2"));
  CHECK(contains(refuse("a.txt", "one\ncaf\xe9 noir"), "a.txt, line 2"));

  DataOptions small_model = chat_options({scratch.write("b.txt", "at the inn")}, 1);
  small_model.vocab_size = 259;
  CHECK(contains(refusal(small_model), "b.txt: the tokenizer gives"));
}

}  // namespace
}  // namespace stagecoach::test
