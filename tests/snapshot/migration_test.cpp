#include "snapshot/migration/migration.h"

#include <doctest/doctest.h>

#include "data/helpers.h"
#include "snapshot/snapshot_folder.h"

namespace stagecoach::test {
namespace {

DataOptions as_begun(int format, DataOptions options) {
  RunState saved;
  saved.first_format = format;
  saved.recipe = {{"--data", ""}};
  read_data_as_begun(saved, options);
  return options;
}

/// The bytes that a run of that format learns from, with the targets between brackets.
std::string learnt(int format, const char* name, std::string_view contents, const Reading& reading = {}) {
  const Scratch scratch;
  DataOptions options = byte_options({scratch.write(name, contents)}, 200);
  options.reading = reading;
  options.keep_short_tail = true;
  if (contains(contents, "messages")) {
    options.chat_template = scratch.write(
        "chat.jinja",
        "{% for m in messages %}<{{ m.role }}>{{ m.content }}{{ m.more|tojson if m.more }}<end>{% endfor %}"
        "{% if add_generation_prompt %}<assistant>{% endif %}");
  }
  const Sample sample = sample_at(*open_dataset(as_begun(format, options), Threads()), 0);
  std::string text(1, static_cast<char>(sample.tokens[0]));
  for (size_t at = 0; at < sample.labels.size(); ++at) {
    if (sample.labels[at] != kNoTarget) {
      text += fmt::format("[{}]", static_cast<char>(sample.labels[at]));
    } else if (at + 1 < sample.tokens.size()) {
      text += static_cast<char>(sample.tokens[at + 1]);
    }
  }
  return replace_all(text, "][", "");
}

TEST_CASE("a run of format 2 goes on without the keys that it never read") {
  for (const char* other : {R"("rejected": "x")", R"("rejected_response": "x")", R"("label": 0)", R"("kto_tag": false)",
                            R"("loss_weight": 2)"}) {
    INFO(other);
    CHECK(learnt(2, "a.jsonl", fmt::format(R"({{"prompt": "ab", "completion": "c", {}}})", other)) == "ab[c]");
  }
  const Reading named{.columns = {{"prompt", "instruction"}, {"completion", "label"}}};
  CHECK(learnt(2, "a.jsonl", R"({"instruction": "ab", "input": "x", "label": 0})", named) == "ab[0]");
  CHECK(learnt(2, "a.jsonl", R"({"text": "abc", "answer": "x"})") == "a[bc]");
  CHECK(learnt(2, "a.jsonl", R"({"text": "abc", "title": "x"})", {.columns = {{"system", "title"}}}) == "a[bc]");
  CHECK_THROWS_AS(learnt(3, "a.jsonl", R"({"text": "abc", "answer": "x"})"), InputError);
  CHECK(learnt(2, "a.txt", R"({"a": 1})") == R"({["a": 1}])");
}

TEST_CASE("a run of format 2 keeps its spaces, its numbers and its turns") {
  CHECK(learnt(2, "a.csv", "prompt, completion\nab, c\n") == "ab[ c]");
  CHECK(learnt(3, "a.csv", "prompt, completion\nab, c\n") == "ab[c]");

  const std::string_view chat =
      R"({"messages": [{"role": "user", "content": "Q", "more": {"a": null, "b": 100000000000000000000}},)"
      R"({"role": "assistant", "content": "A", "loss_mask": 0}, {"role": "user", "content": "R"},)"
      R"({"role": "assistant", "content": "B"}]})";
  CHECK(contains(learnt(2, "a.jsonl", chat), R"(Q{"b": 1e+20}<end><assistant>[A<end>])"));
  CHECK(contains(learnt(3, "a.jsonl", chat), R"(Q{"a": null, "b": 100000000000000000000}<end><assistant>A<end>)"));
}

TEST_CASE("a run of format 1 knows two extensions, four keys and no start token") {
  CHECK(learnt(1, "a.csv", "text\nab") == "t[ext\nab]");
  CHECK(learnt(1, "a.txt", std::string_view("a\0b\0c\0", 6)) == "a[bc]");
  CHECK(learnt(1, "a.jsonl", R"({"prompt": "ab", "completion": "c", "system": "x", "weight": 2})") == "ab[c]");

  const std::string mask = join(std::vector<std::string>(kMostJsonValues + 1, "1"), ",");
  CHECK(learnt(1, "a.jsonl", R"({"text": "abc", "mask": [)" + mask + "]}") == "a[bc]");

  const Scratch scratch;
  const Tokenizer tokenizer = Tokenizer::load(tokenizer_folder("pieces"), 512);
  const auto ids_of = [&](const char* name, std::string_view contents) {
    return all_ids(as_begun(1, {{scratch.write(name, contents)}, tokenizer_folder("pieces"), 512, 64}));
  };
  CHECK(ids_of("a.txt", "the inn") == tokenizer.encode("the inn"));
  CHECK(ids_of("a.jsonl", R"({"prompt": "the", "completion": " inn</s>"})") == tokenizer.encode("the inn</s></s>"));
}

TEST_CASE("a released run goes on with its head in one slice, and its microbatches whole") {
  const GivenOptions options = Manifest::read(list_snapshots(fixture("release-0.1.0/full")).front()).state.options;
  CHECK(options.at("head-slices").front() == "1");
  CHECK(options.at("piece-tokens").front() == "off");
}

}  // namespace
}  // namespace stagecoach::test
