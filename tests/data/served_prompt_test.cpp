// The ids before a learnt answer are the ids that a server builds for that turn.

#include <doctest/doctest.h>

#include "data/helpers.h"
#include "text/chat_template.h"
#include "text/value_json.h"

namespace stagecoach::test {
namespace {

struct TemplateKind {
  std::string_view name;
  std::string_view jinja;
  /// What is learnt of the answer "Yes", without reasoning and with it.
  std::string_view plain = "Yes<|im_end|>";
  std::string_view reasoned = "<think>\nHm\n</think>\n\nYes<|im_end|>";
};

constexpr std::array<TemplateKind, 6> kTemplateKinds{{
    {"the same text for every turn",
     "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>{% endfor %}"
     "{{ '<|im_start|>assistant\n' if add_generation_prompt }}"},
    {"a space after the prompt",
     "{% for m in messages %}{{ m.role }}: {{ m.content }}<|im_end|>{% endfor %}"
     "{{ 'assistant: ' if add_generation_prompt }}"},
    {"the system turn inside the last question",
     "{% for m in messages if m.role != 'system' %}{% if m.role == 'user' %}[Q]"
     "{{ messages[0].content ~ '|' if loop.last and messages[0].role == 'system' }}{{ m.content }}[A]"
     "{% else %}{{ m.content }}<|im_end|>{% endif %}{% endfor %}"},
    {"an empty block of reasoning before the last answer only", "qwen3", "<think>\n\n</think>\n\nYes<|im_end|>"},
    {"a prompt that opens the reasoning, which answers are stripped of",
     "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content.split('</think>')[-1] }}<|im_end|>{% endfor %}"
     "{{ '<|im_start|>assistant\n<think>\n' if add_generation_prompt }}",
     "\n</think>\n\nYes<|im_end|>", "Hm\n</think>\n\nYes<|im_end|>"},
    {"a prompt that closes the reasoning unless it is asked for",
     "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>{% endfor %}"
     "{% if add_generation_prompt %}<|im_start|>assistant\n"
     "{{ '<think>\n' if enable_thinking else '<think>\n\n</think>\n\n' }}{% endif %}",
     "Yes<|im_end|>", "Hm\n</think>\n\nYes<|im_end|>"},
}};

/// Each run of targets in the data: the ids before it, and its text.
std::vector<std::pair<Ids, std::string>> learnt_answers(const DataOptions& options, const Tokenizer& tokenizer) {
  const auto dataset = open_dataset(options, Threads());
  std::vector<std::pair<Ids, std::string>> answers;
  for (size_t index = 0; index < dataset->summary().samples; ++index) {
    const Sample sample = sample_at(*dataset, index);
    Ids before;
    for (size_t at = 0; at < sample.labels.size(); ++at) {
      if (at == sample.sequence(0).end) before.clear();
      before.push_back(sample.tokens[at]);
      if (sample.labels[at] == kNoTarget) continue;
      if (at == 0 || sample.labels[at - 1] == kNoTarget) answers.emplace_back(before, "");
      answers.back().second += tokenizer.decode(sample.labels[at]);
    }
  }
  return answers;
}

TEST_CASE("each answer follows the ids that a server builds for its turn, in every kind of template") {
  const Scratch scratch;
  const Tokenizer tokenizer = Tokenizer::load(tokenizer_folder("chat"), kChatVocab);
  REQUIRE(tokenizer.encode(": the") != joined({tokenizer.encode(": "), tokenizer.encode("the")}));
  for (const TemplateKind& kind : kTemplateKinds) {
    for (const bool reasons : {false, true}) {
      INFO(kind.name, ", reasoning: ", reasons);
      const std::string name =
          kind.jinja == "qwen3" ? std::string(kind.jinja) : scratch.write("a.jinja", kind.jinja).string();
      const ChatTemplate chats = ChatTemplate::load({}, name);
      const auto answers_in = [&](Dict record) {
        DataOptions options = chat_options({scratch.write("a.jsonl", to_json(Value(std::move(record))))});
        options.chat_template = name;
        return learnt_answers(options, tokenizer);
      };
      const std::string thought = reasons ? "<think>\nHm\n</think>\n\n" : "";
      Chat chat;
      chat.add("system", "Be brief.");
      for (const char* answer : {"the inn", "the coach", "Yes"}) {
        chat.add("user", "Which?");
        chat.add("assistant", thought + answer);
      }
      if (reasons) chat.variables = {{kThinkingVariable, true}};
      const auto served = [&](size_t turns) { return tokenizer.encode(chats.prompt(chat.first(turns))); };

      const auto answers = answers_in({{"messages", Value(chat.turns)}});
      REQUIRE(answers.size() == 3);
      for (size_t index = 0; index < answers.size(); ++index) CHECK(answers[index].first == served(2 + 2 * index));
      CHECK(answers.back().second == (reasons ? kind.reasoned : kind.plain));

      const auto sides = answers_in(
          {{"prompt", Value(chat.first(4).turns)}, {"chosen", thought + "the inn"}, {"rejected", "the coach"}});
      REQUIRE(sides.size() == 2);
      for (const auto& side : sides) CHECK(side.first == served(4));
    }
  }
}

TEST_CASE("a chat is one sequence unless its template rewrites the earlier turns") {
  const Scratch scratch;
  Chat chat;
  for (const char* role : {"user", "assistant", "user", "assistant"}) chat.add(role, "a");
  DataOptions options = chat_options({scratch.write("a.jsonl", to_json(Value(Dict{{"messages", Value(chat.turns)}})))});
  CHECK(open_dataset(options, Threads())->summary().samples == 1);
  options.chat_template = "qwen3";
  CHECK(open_dataset(options, Threads())->summary().samples == 2);
}

TEST_CASE("reasoning is split from the answer, whoever opened it") {
  const ReasoningMarks marks;
  const auto parts = [&](std::string_view text, bool open) {
    const auto [reasoning, answer] = marks.split(text, open);
    return fmt::format("{}|{}", reasoning, answer);
  };
  CHECK(parts("<think>\n\n</think>\n\nYes", false) == "|Yes");
  CHECK(parts("<think>Hm</think>Yes", false) == "Hm|Yes");
  CHECK(parts("Hm\n</think>\n\nYes", true) == "Hm|Yes");
  CHECK(parts("Hm, and", true) == "Hm, and|");
  CHECK(parts(" Write </think> last", false) == "| Write </think> last");
}

TEST_CASE("Harmony's analysis channel is the reasoning, before an answer or a tool call, and no mark is ever shown") {
  const ReasoningMarks marks{"<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>",
                             "<|channel|>final<|message|>"};
  const std::string call = R"(<|channel|>commentary to=functions.f<|message|>{"a": 1})";
  for (const auto& [written, reasoning, answer] :
       std::vector<std::array<std::string, 3>>{{marks.opening + "Hm" + marks.closing + "Yes", "Hm", "Yes"},
                                               {marks.plain_start + "Yes", "", "Yes"},
                                               {marks.opening + "Hm<|end|><|start|>assistant" + call, "Hm", call}}) {
    CHECK(marks.split(written, false).reasoning == reasoning);
    CHECK(marks.split(written, false).answer == answer);
    for (size_t length = 0; length <= written.size(); ++length) {
      const ReasoningMarks::Parts shown = marks.split_so_far(std::string_view(written).substr(0, length), false);
      CHECK(reasoning.starts_with(shown.reasoning));
      CHECK(answer.starts_with(shown.answer));
    }
  }
}

TEST_CASE("two answers in a row are both learnt, also where the template rewrites the first") {
  const Scratch scratch;
  DataOptions options = chat_options({scratch.write("a.json", R"({"messages": [{"role": "user", "content": "Far?"},
    {"role": "assistant", "content": "Wait."}, {"role": "assistant", "content": "No."}]})")});
  options.chat_template = "qwen3";
  const auto answers = learnt_answers(options, Tokenizer::load(options.model_folder, kChatVocab));
  REQUIRE(answers.size() == 2);
  CHECK(answers[0].second.ends_with("Wait.<|im_end|>"));
  CHECK(answers[1].second.ends_with("No.<|im_end|>"));
}

}  // namespace
}  // namespace stagecoach::test
