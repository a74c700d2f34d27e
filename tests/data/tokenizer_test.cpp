#include "text/tokenizer.h"

#include <doctest/doctest.h>

#include <algorithm>

#include "helpers.h"
#include "text/bpe.h"
#include "text/unicode.h"

namespace stagecoach::test {
namespace {

const std::vector<std::string> kParts{"the", " ",   "  ",         "\n",     "a",         "é",    "e\u0301",
                                      "'s",  "123", "<|im_end|>", "<left>", "<right>",   "inns", "(inn",
                                      "馬",  "=",   "<x>",        "<y>",    "stagecoach"};

/// A small tokenizer.json, with `from` replaced by `to`.
std::string edited_spec(std::string_view from = "", std::string_view to = "") {
  std::string spec = R"({"normalizer": null, "post_processor": null, "pre_tokenizer": {"type": "ByteLevel"},
    "model": {"type": "BPE", "merges": ["a b"], "vocab": {"a": 0, "b": 1, "ab": 2, "Ġ": 3, "?": 4}}})";
  return spec.replace(spec.find(from), from.size(), to);
}

/// BPE by its definition: merge the leftmost of the earliest-listed pairs, until none is left.
std::vector<std::string> merge_slowly(const std::string& word, const StringList& merges) {
  std::vector<std::string> pieces;
  for (const char c : word) pieces.emplace_back(1, c);
  const auto merge_one = [&] {
    for (size_t m = 0; m < merges.size(); m += 2) {
      for (size_t i = 0; i + 1 < pieces.size(); ++i) {
        if (pieces[i] != merges[m] || pieces[i + 1] != merges[m + 1]) continue;
        pieces[i] += pieces[i + 1];
        pieces.erase(pieces.begin() + static_cast<std::ptrdiff_t>(i) + 1);
        return true;
      }
    }
    return false;
  };
  while (merge_one()) {
  }
  return pieces;
}

BpeSpec spec_of(const std::vector<std::string>& letters,
                const std::vector<std::pair<std::string, std::string>>& pairs) {
  BpeSpec spec;
  std::vector<std::string> tokens = letters;
  for (const auto& [left, right] : pairs) {
    spec.merges.push_back(left);
    spec.merges.push_back(right);
    if (std::find(tokens.begin(), tokens.end(), left + right) == tokens.end()) tokens.push_back(left + right);
  }
  for (const std::string& token : tokens) {
    spec.ids.push_back(static_cast<Token>(spec.texts.size()));
    spec.texts.push_back(token);
  }
  return spec;
}

std::vector<std::string> merge_quickly(const std::string& word, const BpeSpec& spec) {
  const Bpe bpe(spec, "test");
  Ids ids;
  std::vector<Bpe::Symbol> scratch;
  bpe.encode(word, ids, scratch);
  std::vector<std::string> pieces;
  for (const Token id : ids) pieces.emplace_back(bpe.vocabulary().bytes(id));
  return pieces;
}

TEST_CASE("a long word merged in steps equals BPE by its definition, whatever the order of the merges") {
  const std::vector<std::string> letters{"a", "b"};
  for (size_t seed = 0; seed < 30; ++seed) {
    const RandomKey key(seed);
    std::vector<std::string> tokens = letters;
    std::vector<std::pair<std::string, std::string>> pairs;
    for (size_t i = 0; i < 24; ++i) {
      const std::pair pair{tokens[key.bits(2 * i) % tokens.size()], tokens[key.bits(2 * i + 1) % tokens.size()]};
      if (std::find(pairs.begin(), pairs.end(), pair) != pairs.end()) continue;
      pairs.insert(pairs.begin() + static_cast<std::ptrdiff_t>(key.with(1).bits(i) % (pairs.size() + 1)), pair);
      tokens.push_back(pair.first + pair.second);
    }
    const BpeSpec spec = spec_of(letters, pairs);
    const std::string word = random_text(key.with(2), letters, 200);
    CHECK(merge_quickly(word, spec) == merge_slowly(word, spec.merges));
  }
}

TEST_CASE("a word's last byte may change every token before it") {
  std::vector<std::string> letters;
  std::string word;
  std::vector<std::pair<std::string, std::string>> pairs;  // later pairs merge first
  for (char c = '!'; c <= 'y'; ++c) {
    letters.emplace_back(1, c);
    if (!word.empty()) pairs.insert(pairs.begin(), {word.substr(word.size() - 1), letters.back()});
    word += c;
  }
  const BpeSpec spec = spec_of(letters, pairs);
  CHECK(merge_quickly(word, spec) == merge_slowly(word, spec.merges));
  CHECK(merge_quickly(word, spec).front() == "!");
}

TEST_CASE("decoding gives the text back") {
  const Tokenizer tokenizer = Tokenizer::load(tokenizer_folder("chat"), kChatVocab);
  for (size_t seed = 0; seed < 20; ++seed) {
    const std::string text = random_text(RandomKey(seed), kParts, 40);
    std::string decoded;
    for (const Token id : tokenizer.encode(text)) decoded += tokenizer.decode(id);
    CHECK(decoded == text);
  }
  CHECK(tokenizer.decode(-1).empty());
  CHECK(tokenizer.decode(Token{kChatVocab}).empty());
  CHECK(tokenizer.find("<|im_end|>") == kEndOfTurn);
  CHECK(tokenizer.find(" the") == tokenizer.encode(" the").at(0));
  CHECK(!tokenizer.find("no such token"));
}

TEST_CASE("a cut never changes the ids") {
  for (const char* name : {"chat", "split", "sparse"}) {
    const Tokenizer tokenizer = Tokenizer::load(tokenizer_folder(name), 512);
    const std::string text = random_text(RandomKey(3), kParts, 6000);
    const Ids whole = tokenizer.encode(text);
    size_t cuts = 0;
    for (auto cut = tokenizer.next_cut(text, 1); cut && cuts < 40; cut = tokenizer.next_cut(text, *cut + 7), ++cuts) {
      CHECK((joined({tokenizer.encode(text.substr(0, *cut)), tokenizer.encode(text.substr(*cut))}) == whole));
    }
    CHECK(cuts >= 10);
  }
}

TEST_CASE("with no tokenizer and a vocabulary of 256, a token is a byte") {
  const Scratch scratch;
  for (const fs::path& folder : {fs::path(), scratch.path()}) {
    const Tokenizer tokenizer = Tokenizer::load(folder, 256);
    CHECK(tokenizer.encode_prompt("aé") == Ids{97, 0xc3, 0xa9});
    CHECK(tokenizer.decode(0xc3) == "\xc3");
    CHECK(tokenizer.decode(256).empty());
    CHECK(!tokenizer.end_of_text());
    CHECK(contains(message_of<InputError>([&] { Tokenizer::load(folder, 257); }), "token file"));
  }
  scratch.write("tokenizer.model", "");
  CHECK(contains(message_of<InputError>([&] { Tokenizer::load(scratch.path(), 256); }), "SentencePiece"));
}

TEST_CASE("the end of text is the tokenizer config's, else the model config's first") {
  const Scratch scratch;
  const auto end_of_text = [&] { return Tokenizer::load(scratch.path(), 5).end_of_text(); };
  scratch.write("tokenizer.json", edited_spec());
  CHECK(!end_of_text());
  scratch.write("config.json", R"({"eos_token_id": 50256})");
  CHECK(!end_of_text());
  scratch.write("config.json", R"({"eos_token_id": [3, 1]})");
  CHECK(end_of_text() == 3);
  scratch.write("tokenizer_config.json", R"({"eos_token": "ab"})");
  CHECK(end_of_text() == 2);
  scratch.write("tokenizer_config.json", R"({"eos_token": {"content": "b"}})");
  CHECK(end_of_text() == 1);
}

TEST_CASE("a byte with no token is dropped, or becomes the unknown token") {
  const Scratch scratch;
  scratch.write("tokenizer.json", edited_spec());
  CHECK(Tokenizer::load(scratch.path(), 5).encode("azb") == Ids{2});
  scratch.write("tokenizer.json", edited_spec(R"("type": "BPE")", R"("unk_token": "?")"));
  CHECK(Tokenizer::load(scratch.path(), 5).encode("azb") == Ids{0, 4, 1});
}

TEST_CASE("a Split may remove its matches, or all else") {
  const Scratch scratch;
  const auto encode = [&](const std::string& split) {
    scratch.write("tokenizer.json", edited_spec(R"({"type": "ByteLevel"})", R"({"type": "Sequence", "pretokenizers": [
      {"type": "Split", "behavior": "Removed", )" + split + R"(}, {"type": "ByteLevel", "use_regex": false}]})"));
    return Tokenizer::load(scratch.path(), 5).encode("ab?a b");
  };
  CHECK(encode(R"("pattern": {"String": "?"})") == Ids{2, 0, 3, 1});
  CHECK(encode(R"("pattern": {"Regex": "\\p{L}*"}, "invert": true)") == Ids{2, 0, 1});
  CHECK(contains(message_of<InputError>([&] { encode(R"("pattern": {"Regex": "(a"})"); }), "split pattern (a"));
}

TEST_CASE("other kinds of tokenizer, and damaged ones, are refused by name") {
  const Scratch scratch;
  const std::vector<std::pair<std::string, std::string>> cases{
      {R"({"model": {"type": "Unigram", "vocab": [["a", -1.5]]}})", "Unigram"},
      {R"({"model": {"type": "WordLevel", "vocab": {"a": 0}}})", "WordLevel"},
      {R"({"model": {"vocab": {"a": 0}, "unk_token": "b"}})", "unknown text"},
      {R"({"model": {"unk_id": 0, "vocab": [["a"]]}})", "form of Unigram"},
      {edited_spec("null", R"({"type": "Precompiled", "precompiled_charsmap": "/////w=="})"), "precompiled_charsmap"},
      {edited_spec(R"("type": "BPE")", R"("byte_fallback": true)"), "byte_fallback"},
      {edited_spec("ByteLevel", "Metaspace"), "Metaspace"},
      {edited_spec(R"({"type": "ByteLevel"})", "null"), "token file"},
      {edited_spec(R"("type": "BPE")", R"("dropout": 0.1)"), "dropout"},
      {edited_spec("null", R"({"type": "Lowercase"})"), "Lowercase"},
      {edited_spec("null", "{}"), "'type' not found"},
      {edited_spec("a b", "b a"), "merge \"b a\""},
      {edited_spec("a b", "ab"), "not a pair"},
      {edited_spec(": 4", ": 4000000000"), "an id must be"},
      {edited_spec(": 4", ": -4"), "an id must be"},
      {edited_spec("null", std::string(200, '[')), "nested deeper"},
      {edited_spec().substr(0, 150), "not valid JSON"},
      {"[]", "not a valid tokenizer"}};
  for (const auto& [spec, cause] : cases) {
    scratch.write("tokenizer.json", spec);
    const std::string message = message_of<InputError>([&] { Tokenizer::load(scratch.path(), 5); });
    INFO(message);
    CHECK(contains(message, "tokenizer.json"));
    CHECK(contains(message, cause));
  }
}

TEST_CASE("normalization takes combining marks up to its limit") {
  const Tokenizer tokenizer = Tokenizer::load(tokenizer_folder("split"), 512);
  const std::string marks = random_text(RandomKey(1), {"\u0323", "\u0307"}, kMostMarksInARow);
  CHECK(tokenizer.encode(marks).size() == marks.size());
  CHECK(contains(message_of<InputError>([&] { tokenizer.encode(marks + "\u0323"); }), "limit of 1024 combining"));
}

TEST_CASE("text that the model has no id for is refused") {
  const Tokenizer tokenizer = Tokenizer::load(tokenizer_folder("chat"), 259);
  CHECK(contains(message_of<InputError>([&] { tokenizer.encode(" the"); }), "vocabulary of 259"));
  CHECK(contains(message_of<InputError>([&] { tokenizer.encode("caf\xe9"); }), "UTF-8"));
}

}  // namespace
}  // namespace stagecoach::test
