#include <doctest/doctest.h>

#include "data/preview.h"
#include "helpers.h"

namespace stagecoach::test {
namespace {

std::string completion(std::string_view prompt, std::string_view answer) {
  return fmt::format("{{\"prompt\": \"{}\", \"completion\": \"{}\"}}\n", prompt, answer);
}

constexpr std::string_view kChat =
    R"({"messages": [{"role": "system", "content": "S"}, {"role": "user", "content": "Q1"}, )"
    R"({"role": "assistant", "content": "A1", "tool_calls": []}, {"role": "user", "content": "Q2"}, )"
    R"({"role": "assistant", "content": "A2"}]})";

TEST_CASE("the loss covers the completion and the end of text") {
  const Scratch scratch;
  const Tokenizer tokenizer = Tokenizer::load(tokenizer_folder("chat"), kChatVocab);
  const fs::path path =
      scratch.write("a.jsonl", completion("at th", "e inn") + completion("XY", "") + completion("", "XY"));
  const auto dataset = open_dataset(chat_options({path}), Threads());
  const Ids prompt = tokenizer.encode("at th");
  const Ids answer = tokenizer.encode("e inn");
  REQUIRE(joined({prompt, answer}) != tokenizer.encode("at the inn"));
  CHECK(sample_at(*dataset, 0).tokens == joined({prompt, answer}));
  CHECK(sample_at(*dataset, 0).labels == joined({Ids(prompt.size() - 1, kNoTarget), answer, {kEndOfText}}));
  CHECK(sample_at(*dataset, 1).labels == Ids{kNoTarget, kEndOfText});
  CHECK(sample_at(*dataset, 2).labels == joined({tokenizer.encode("Y"), {kEndOfText}}));

  const DataSummary& summary = dataset->summary();
  CHECK(kind_of({path}) == DataKind::kExamples);
  CHECK(summary.examples);
  CHECK(summary.samples == 3);
  CHECK(summary.longest_sample == prompt.size() + answer.size());
  CHECK(summary.tokens == summary.longest_sample + 4);
  CHECK(summary.targets == answer.size() + 4);
  CHECK(summary.stop_token == kEndOfText);
  CHECK(summary.chat_template.empty());
}

TEST_CASE("an example that is too long is left out whole, and many such are refused") {
  const Scratch scratch;
  const std::string fitting = completion("ab", "cde") + completion("a", "");
  const auto dataset =
      open_dataset(byte_options({scratch.write("a.jsonl", fitting + completion("ab", "cdef"))}, 4), Threads());
  CHECK(dataset->summary().samples == 1);
  CHECK(dataset->summary().long_examples == 1);
  CHECK(dataset->summary().examples_without_target == 1);
  CHECK(!dataset->summary().stop_token);
  CHECK(sample_at(*dataset, 0).labels == Ids{kNoTarget, 'c', 'd', 'e'});
  CHECK(contains(dataset->summary().warnings.at(0), "1 example over 4 tokens is left out"));

  DataOptions options =
      byte_options({scratch.write("a.jsonl", fitting + completion("ab", "cdef") + completion("abcdef", "g"))}, 4);
  CHECK(contains(refusal(options), "2 of 4 examples do not fit"));
  CHECK(contains(refusal(options), "give --seq-len 6"));
  options.most_positions = 4;
  CHECK(contains(refusal(options), "a model with more positions"));
}

TEST_CASE("a chat that is too long keeps its whole answers") {
  const Scratch scratch;
  const fs::path path = scratch.write("a.jsonl", kChat);
  const size_t tokens = open_dataset(chat_options({path}), Threads())->summary().tokens;
  for (const size_t room : {tokens - 2, tokens - 3, tokens - 4}) {
    const auto dataset = open_dataset(chat_options({path}, room), Threads());
    CHECK(dataset->summary().cut_examples == 1);
    CHECK(dataset->summary().targets == 3);
    CHECK(sample_at(*dataset, 0).labels.back() == kEndOfTurn);
  }
}

TEST_CASE("many examples keep their order, whatever the threads") {
  const Scratch scratch;
  std::string lines;
  for (size_t i = 0; i < 6000; ++i) lines += completion(std::string(100, 'p'), std::to_string(i));
  const DataOptions options = byte_options({scratch.write("a.jsonl", lines)}, 200);
  const auto dataset = open_dataset(options, Threads());
  CHECK(sample_at(*dataset, 5987).labels == joined({Ids(99, kNoTarget), {'5', '9', '8', '7'}}));
  CHECK(open_dataset(options, Threads(3))->fingerprint() == dataset->fingerprint());
}

TEST_CASE("the fingerprint sees the mask and the boundaries, not the file") {
  const Scratch scratch;
  const auto fingerprint = [&](const char* name, const std::string& lines) {
    return open_dataset(byte_options({scratch.write(name, lines)}, 10), Threads())->fingerprint();
  };
  const std::uint64_t first = fingerprint("a.jsonl", completion("ab", "cd"));
  CHECK(fingerprint("b.jsonl", R"({"completion":"cd","prompt":"ab","id":1})") == first);
  CHECK(fingerprint("a.jsonl", completion("abc", "d")) != first);
}

TEST_CASE("the loss covers the assistant's turns and their end tokens, as the preview shows") {
  const Scratch scratch;
  const auto dataset = open_dataset(chat_options({scratch.write("a.jsonl", kChat)}), Threads());
  CHECK(dataset->summary().targets == 6);
  CHECK(dataset->summary().stop_token == kEndOfTurn);
  CHECK(dataset->summary().chat_template == "model's own");
  CHECK(preview(*dataset, Tokenizer::load(tokenizer_folder("chat"), kChatVocab), 5) ==
        fmt::format(R"(Example 1: {} tokens, 6 targets in [[ ]]
  <|im_start|>system\n
  S<|im_end|>\n
  <|im_start|>user\n
  Q1<|im_end|>\n
  <|im_start|>assistant\n
  [[A1<|im_end|>]]\n
  <|im_start|>user\n
  Q2<|im_end|>\n
  <|im_start|>assistant\n
  [[A2<|im_end|>]]
)",
                    dataset->summary().tokens));
}

TEST_CASE("a chat needs a template, which may be spelled in ordinary tokens") {
  const Scratch scratch;
  DataOptions options = byte_options({scratch.write("a.jsonl", kChat)}, 500);
  CHECK(contains(refusal(options), "--chat-template"));
  options.chat_template = "llama3";
  const auto dataset = open_dataset(options, Threads());
  CHECK(dataset->summary().targets == 2 * std::string_view("A1<|eot_id|>").size());
  CHECK(!dataset->summary().stop_token);
}

TEST_CASE("a preview shows control characters") {
  const Scratch scratch;
  const fs::path path =
      scratch.write("a.jsonl", completion(R"(é\t\u001b\\)", R"(\u200b\n)") + completion("a", "éééé馬"));
  const auto dataset = open_dataset(byte_options({path}, 11), Threads());
  CHECK(preview(*dataset, Tokenizer::load({}, 256), 2) == R"(Example 1: 8 tokens, 4 targets in [[ ]]
  é\t\u{1b}\\[[\u{200b}\n]]
Example 2: 11 tokens, 11 targets in [[ ]]
  a[[éééé馬]]
)");
}

TEST_CASE("a wrong record is named by file, line and key") {
  const Scratch scratch;
  const std::vector<std::pair<std::string, std::string>> cases{
      {R"({"prompt": "a"})", R"(the key "completion" is missing)"},
      {R"({"prompt": 1, "completion": "b"})", R"("prompt" must be a string, not number)"},
      {R"({"prompt": "a", "completion": null})", R"("completion" is missing)"},
      {R"({"question": "a"})", R"(has "prompt", "completion", "question")"},
      {R"({"messages": []})", R"("messages" must be a list)"},
      {R"({"messages": ["a"]})", R"(item 1 of "messages")"},
      {R"({"messages": [{"role": "user"}]})", R"(the key "content" is missing)"},
      {R"({"messages": [{"role": "bot", "content": ""}]})", R"("role" is "bot")"},
      {R"({"messages": [{"role": "assistant", "tool_calls": [{}]}]})", R"(a tool call: the key "name" is missing)"},
      {R"({"text": "a"})", "cannot be mixed"},
      {R"(["a"])", "found a JSON array"},
      {R"({"prompt": "a", )", "not valid JSON"},
      {std::string(200, '['), "nested deeper"}};
  for (const auto& [line, cause] : cases) {
    const std::string message = refusal(chat_options({scratch.write("a.jsonl", completion("a", "b") + "\n" + line)}));
    INFO(message);
    CHECK(contains(message, "a.jsonl, line 3"));
    CHECK(contains(message, cause));
  }
}

}  // namespace
}  // namespace stagecoach::test
