#include <doctest/doctest.h>

#include "data/preview.h"
#include "helpers.h"

namespace stagecoach::test {
namespace {

constexpr std::string_view kShortTemplate =
    "{{ tools[0].function.description if tools }}"
    "{% for m in messages %}<{{ m.role[0] }}>{{ '(' + m.reasoning_content + ')' if m.reasoning_content }}{{ m.content "
    "}}"
    "{% for c in m.tool_calls %}{{ c.function.name }}{{ c.function.arguments | tojson }}{% endfor %}<e>{% endfor %}"
    "{{ '<a>' if add_generation_prompt }}";

/// One record, read with a template that shows all of a chat in few bytes.
class OneRecord {
 public:
  explicit OneRecord(std::string_view text, Reading reading = {}, const char* name = "a.jsonl")
      : options_(byte_options({scratch_.write(name, text)}, 500)) {
    scratch_.write("model/chat_template.jinja", kShortTemplate);
    options_.model_folder = scratch_ / "model";
    options_.reading = std::move(reading);
  }

  std::string learnt() const {
    const std::string shown = preview(*open_dataset(options_, Threads()), Tokenizer::load({}, 256), 1);
    return replace_all(trim(shown.substr(shown.find('\n'))), "\n  ", "");
  }
  DataOptions& options() { return options_; }

 private:
  Scratch scratch_;
  DataOptions options_;
};

TEST_CASE("each shape is learnt as it is meant") {
  const std::string asked = R"({"role": "user", "content": "Q"})";
  const std::string answered = R"({"role": "assistant", "content": "A"})";
  const auto chat = [&](std::string_view turns, std::string_view more = "") {
    return fmt::format(R"({{"messages": [{}, {}]{}}})", asked, turns, more);
  };
  const std::string call = R"(<u>Q<e><a>[[f{"x": 1}<e>]])";
  const std::vector<std::pair<std::string, std::string>> cases{
      {R"({"instruction": "I", "input": "X", "output": "O", "text": "all"})", "<u>I\\nX<e><a>[[O<e>]]"},
      {R"({"instruction": "I", "input": NaN, "output": "O", "history": [["q", "a"]]})",
       "<u>q<e><a>[[a<e>]]<u>I<e><a>[[O<e>]]"},
      {R"({"conversations": [{"from": "system", "value": "S"}, {"from": "human", "value": "Q"}, {"from": "gpt", "value": "A"}]})",
       "<s>S<e><u>Q<e><a>[[A<e>]]"},
      {chat(answered, R"(, "system": "S", "tools": null)"), "<s>S<e><u>Q<e><a>[[A<e>]]"},
      {chat(R"({"role": "assistant", "content": "N", "weight": 0}, )" + asked + ", " + answered),
       "<u>Q<e><a>N<e><u>Q<e><a>[[A<e>]]"},
      {fmt::format(R"({{"prompt": [{0}, {1}, {0}], "completion": [{1}]}})", asked, answered),
       "<u>Q<e><a>A<e><u>Q<e><a>[[A<e>]]"},
      {chat(R"({"role": "assistant", "content": [{"type": "text", "text": "A"}, {"type": "text", "text": "B"}]})"),
       "<u>Q<e><a>[[AB<e>]]"},
      {chat(R"({"role": "assistant", "content": "A", "thinking": "T"})"), "<u>Q<e><a>[[(T)A<e>]]"},
      {chat(R"({"role": "assistant", "content": null, "function_call": {"name": "f", "arguments": "{\"x\":1}"}})"),
       call},
      {chat(R"({"from": "function_call", "value": "{\"name\": \"f\", \"arguments\": {\"x\": 1}}"})"), call},
      {chat(
           R"({"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": {"x": 1}}}]}, {"role": "tool", "content": "R"}, )" +
               answered,
           R"(, "tools": "[{\"name\": \"f\", \"description\": \"D\"}]")"),
       "D" + call + "<t>R<e><a>[[A<e>]]"}};
  for (const auto& [record, expected] : cases) {
    CHECK(OneRecord(record).learnt() == expected);
  }
}

TEST_CASE("options map any other columns") {
  const std::string table = "Subject,Text,Étiquette,Who\nlate,,3,S\n";
  const Reading pairs{.columns = {{"prompt", "subject"}, {"completion", "étiquette"}}};
  CHECK(contains(refusal(OneRecord("Text,Label\na,b\n", {}, "a.csv").options()), R"(has "Text", "Label")"));
  CHECK(all_ids(OneRecord("id,Text\n1,ab\n", {}, "a.csv").options()) == Ids{'a', 'b'});
  CHECK(OneRecord(table, pairs, "a.csv").learnt() == "late[[3]]");
  CHECK(contains(warnings_of(OneRecord(table, pairs, "a.csv").options()), R"(not used: "Text", "Who")"));
  CHECK(OneRecord(R"({"subject": "late", "Étiquette": 3})", pairs).learnt() == "late[[3]]");
  Reading chats{.columns = {{"completion", "Étiquette"}},
                .prompt_format = "{{{subject}}}\\n{TEXT}.",
                .as_chat = true,
                .system = "{x}"};
  CHECK(OneRecord(table, chats, "a.csv").learnt() == "<s>{x}<e><u>{late}\\n.<e><a>[[3<e>]]");
  chats.columns["system"] = "who";
  CHECK(OneRecord(table, chats, "a.csv").learnt().starts_with("<s>S<e>"));
  chats.prompt_format = "{body}";
  CHECK(contains(refusal(OneRecord(table, chats, "a.csv").options()), R"(names {body}, but the file has "Subject")"));
  chats.prompt_format = "{subject";
  CHECK(contains(refusal(OneRecord(table, chats, "a.csv").options()), "stray brace"));
}

TEST_CASE("what would change what is learnt is refused by name") {
  const auto answer = [](std::string_view members) {
    return fmt::format(R"({{"messages": [{{"role": "user", "content": "Q"}}, {{"role": "assistant", {}}}]}})", members);
  };
  const std::vector<std::pair<std::string, std::string>> cases{
      {answer(R"("content": [{"type": "image_url"}])"), "\"image_url\""},
      {answer(R"("content": "A", "weight": 0.5)"), "\"weight\" is 0.5"},
      {answer(R"("content": "A", "mask": true)"), "\"mask\""},
      {answer(R"("content": "A", "reasoning": "T")"), "does not write \"reasoning_content\""},
      {answer(R"("function_call": {"name": "f"})"), "\"function_call\""},
      {R"({"prompt": "a", "completion": "b", "label": false})", "\"label\""},
      {R"({"prompt": "a", "completion": "b", "weight": 0})", "\"weight\""},
      {R"({"prompt": "a", "completion": "b", "system": "S"})", "Add --as-chat"},
      {R"({"prompt": "a", "completion": "b"})", "no use for --chat-template"},
      {R"({"system": "S", "messages": [{"role": "system", "content": "T"}]})", "\"system\" differs"}};
  for (const auto& [text, cause] : cases) {
    OneRecord record(text);
    record.options().chat_template = "chatml";
    const std::string message = refusal(record.options());
    INFO(message);
    CHECK(contains(message, cause));
  }
  OneRecord named(answer(R"("content": "A", "mood": "calm")"));
  CHECK(contains(warnings_of(named.options()), "does not read \"mood\""));
  named.options().chat_template = "chatml";
  CHECK(contains(warnings_of(named.options()), "replaces the model's own"));
}

}  // namespace
}  // namespace stagecoach::test
