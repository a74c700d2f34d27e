#include <doctest/doctest.h>

#include "data/answer_survey.h"
#include "data/helpers.h"
#include "data/preview.h"
#include "data/questions.h"
#include "text/framed_template.h"
#include "text/value_json.h"

namespace stagecoach::test {
namespace {

using Labels = std::vector<std::string>;

AnswerSurvey survey_of(size_t count, FunctionRef<std::string(size_t)> answer) {
  AnswerSurvey survey;
  for (size_t index = 0; index < count; ++index) survey.add_answer(answer(index));
  return survey;
}

TEST_CASE("answers are a closed set if they repeat, and hardly any is seen only once") {
  const auto of_three = [](size_t index) { return std::to_string(index % 3); };
  CHECK(survey_of(12, of_three).labels() == Labels{"0", "1", "2"});
  CHECK(survey_of(12, of_three).kind() == AnswerKind::kLabels);
  CHECK(survey_of(6, of_three).labels().empty());
  CHECK(survey_of(50, [](size_t) { return "same"; }).labels().empty());
  // Numbers as answers: the common ones repeat, but a new question may need a new one.
  CHECK(survey_of(400, [](size_t index) { return std::to_string(index < 20 ? 100 + index : index % 10); })
            .labels()
            .empty());
  CHECK(survey_of(400, [](size_t index) { return std::to_string(index < 2 ? 100 + index : index % 10); })
            .labels()
            .size() == 12);
  CHECK(survey_of(40, [](size_t index) { return std::string(200, 'a') + std::to_string(index % 2); }).labels().empty());
  CHECK(survey_of(9, [](size_t index) { return fmt::format("{{\"n\": {}}}", index); }).kind() == AnswerKind::kJson);

  // More training on some of a model's labels keeps the rest, and on other labels none.
  CHECK(survey_of(4, of_three).labels({"0", "1", "2", "x"}) == Labels{"0", "1", "2", "x"});
  CHECK(survey_of(12, of_three).labels({"x", "y"}) == Labels{"0", "1", "2"});
}

/// The prompt and the expected answer of a file's first record, for a model that remembers this.
std::string asked(const char* name, std::string_view contents, Framing remembered, Reading reading = {}) {
  const Scratch scratch;
  DataOptions options = byte_options({scratch.write(name, contents)});
  options.reading = std::move(reading);
  options.reading.remembered = std::move(remembered);
  if (options.reading.makes_chats()) options.chat_template = "chatml";
  QuestionReader reader(options);
  const Question question = reader.read().value_or(Question());
  return std::string(question.prompt.begin(), question.prompt.end()) + "|" + question.expected.value_or("");
}

TEST_CASE("remembered columns apply where a file has them, and an option overrides them") {
  const Framing model{.columns = {{"prompt", "text"}, {"completion", "category"}}};
  CHECK(asked("a.csv", "Tickets\nid,Text,category\n1,Q,A\n", model) == "Q|A");
  CHECK(asked("a.csv", "text\nQ\n", model) == "Q|");
  CHECK(asked("a.jsonl", R"({"prompt": "Q", "completion": "A"})", model) == "Q|A");
  CHECK(asked("a.csv", "text,body,category\nx,Q,A\n", model, {.columns = {{"prompt", "body"}}}) == "Q|A");
  CHECK(asked("a.csv", "text,category\nA,Q\n", model, {.columns = {{"prompt", "category"}}}) == "Q|");
  CHECK(asked("a.csv", "text,category,chosen,rejected\nQ,x,A,B\n", model) == "Q|A");

  // Documents stay documents for training.
  const Scratch scratch;
  CHECK(kind_of({scratch.write("a.jsonl", R"({"text": "abc"})")}, {.remembered = model}) == DataKind::kText);
}

TEST_CASE("a remembered prompt format of one field frames any question, and only once") {
  const Framing model{.columns = {{"completion", "category"}}, .prompt_format = "<{body}>"};
  CHECK(asked("a.csv", "body,category\nQ,A\n", model) == "<Q>|A");
  CHECK(asked("a.txt", "Q\n", model) == "<Q>|");
  CHECK(asked("a.txt", "<Q>\n", model) == "<Q>|");
  CHECK(asked("a.csv", "body\nQ\n", model, {.prompt_format = "{body}"}) == "Q|");
  CHECK(asked("a.csv", "a,b\nQ,R\n", {.prompt_format = "{a}/{b}"}) == "Q/R|");

  const Scratch scratch;
  DataOptions options = byte_options({scratch.write("a.csv", "prompt,completion\nQ,A\n")});
  options.reading.remembered.prompt_format = "{a}/{b}";
  CHECK(contains(warnings_of(options), "was trained with --prompt-format '{a}/{b}'"));
}

TEST_CASE("a remembered system turn is used unless another, or none, is given") {
  const Framing model{.chat = true, .system = "S"};
  CHECK(contains(asked("a.txt", "Q", model), "system\nS<"));
  CHECK(contains(asked("a.txt", "Q", model, {.system = "T"}), "system\nT<"));
  CHECK(!contains(asked("a.txt", "Q", model, {.system = ""}), "system"));
  CHECK(asked("a.txt", "Q", model, {.as_chat = false}) == "Q|");
}

TEST_CASE("what all chats share is remembered, with the added tokens inside their answers") {
  const Scratch scratch;
  const auto framing_of = [&](std::string_view second_system) {
    const std::string chat = R"({"chat_template_kwargs": {"enable_thinking": false, "who": "#"}, "messages": [)"
                             R"({"role": "system", "content": "#"}, {"role": "user", "content": "Q"}, )"
                             R"({"role": "assistant", "content": "A<|im_start|>B"}]})"
                             "\n";
    const fs::path path = scratch.write("a.jsonl", replace_all(chat, "#", "S") + replace_all(chat, "#", second_system));
    return open_dataset(chat_options({path}), Threads())->summary().framing;
  };
  CHECK(framing_of("S").system == "S");
  CHECK(framing_of("S").answer_tokens == Labels{"<|im_start|>"});
  CHECK(!framing_of("T").system);
  CHECK(to_json(Value(framing_of("T").template_arguments)) == R"({"enable_thinking": false})");
}

TEST_CASE("a prompt that is already written as a chat is not made one in silence") {
  const Scratch scratch;
  DataOptions options = chat_options({scratch.write("a.csv", "prompt,completion\n<|im_start|>user Q<|im_end|>,A\n")});
  options.reading.remembered.chat = true;
  CHECK(contains(refusal(options), "Add --no-chat"));
  options.reading.as_chat = false;
  CHECK(open_dataset(options, Threads())->summary().framing.chat == false);
}

TEST_CASE("a saved template frames a bare question as training did, whatever text the framing holds") {
  const std::vector<std::string> parts{
      "a",       " ", "\n", "\r", "\\", "\"", "'", "{{ 7 * 7 }}", "%}", "#}", "{%- set framing_ends = true %}\n",
      "WRAPPED", "é", "\t"};
  const ChatTemplate own = ChatTemplate::of(
      "{{ who }}{% for m in messages %}<{{ m.role }}>{{ m.content }}<end>{% endfor %}{{ '<assistant>' if "
      "add_generation_prompt }}",
      {});
  for (size_t seed = 0; seed < 40; ++seed) {
    const auto text = [&](const char* place) { return random_text(RandomKey(seed).with(place), parts, 5); };
    const auto in_format = [](const std::string& words) {
      return replace_all(replace_all(replace_all(words, "\\", "\\\\"), "{", "{{"), "}", "}}");
    };
    const Framing framing{.task = "examples",
                          .prompt_format = in_format(text("before")) + "{q}" + in_format(text("after")),
                          .chat = true,
                          .system = text("system"),
                          .template_arguments = {{"who", text("who")}}};
    const Scratch folder;
    framing.write(folder.path());
    const std::string saved = framing_preamble(own, Framing::read(folder.path()), Arguments::kDefaults) + own.jinja();
    INFO(saved);

    Chat trained{.turns = {}, .variables = framing.template_arguments};
    trained.add("system", text("system"));
    trained.add("user", text("before") + "Q" + text("after"));
    Chat bare;
    bare.add("user", "Q");
    const ChatTemplate served = ChatTemplate::of(saved, {});
    CHECK(served.prompt(bare) == own.prompt(trained));
    CHECK(served.prompt(trained) == own.prompt(trained));
    CHECK(without_preamble(saved, folder.path()) == own.jinja());
    CHECK(without_preamble(saved, {}) == saved);
  }
}

TEST_CASE("a server that always asks for reasoning gets the prompt that was trained") {
  const ChatTemplate own = ChatTemplate::of(
      "{% for m in messages %}<{{ m.role }}>{{ m.content }}<end>{% endfor %}{% if add_generation_prompt "
      "%}<assistant>{{ '<think>' if enable_thinking }}{% endif %}",
      {});
  Chat question{.turns = {}, .variables = {{kThinkingVariable, true}}};
  question.add("user", "Q");
  const Framing framing{.task = "examples", .chat = true};
  CHECK(framing_preamble(own, framing, Arguments::kDefaults).empty());
  CHECK(ChatTemplate::of(framing_preamble(own, framing, Arguments::kForced) + own.jinja(), {}).prompt(question) ==
        "<user>Q<end><assistant>");
}

TEST_CASE("a damaged stagecoach.json is refused by its key") {
  const Scratch folder;
  folder.write("stagecoach.json", R"({"task": "examples", "labels": "a,b"})");
  CHECK(contains(message_of<InputError>([&] { Framing::read(folder.path()); }), "stagecoach.json, \"labels\""));
}

}  // namespace
}  // namespace stagecoach::test
