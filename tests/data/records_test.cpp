#include <doctest/doctest.h>

#include "data/preview.h"
#include "helpers.h"
#include "text/chat_targets.h"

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
      {R"({"instruction": "I", "input": "X", "response": "O"})", "<u>I\\nX<e><a>[[O<e>]]"},
      {R"({"instruction": "I", "context": "X", "response": "O", "category": "qa"})", "<u>I\\nX<e><a>[[O<e>]]"},
      {R"({"prompt": "P", "completion": {"z": null, "é": [1, 2.5]}})", R"(P[[{"z": null, "é": [1, 2.5]}]])"},
      {R"({"prompt": "P", "completion": ["a", "b"]})", R"(P[[["a", "b"]]])"},
      {chat(R"({"role": "assistant", "content": "N"}, )" + answered), "<u>Q<e><a>[[N<e>]]<a>[[A<e>]]"},
      {R"({"prompt": "P", "completion": "C", "label": 1, "loss_weight": 1.0})", "P[[C]]"},
      {chat(R"({"role": "assistant", "content": "N", "loss_weight": 0.0}, )" + asked + ", " + answered),
       "<u>Q<e><a>N<e><u>Q<e><a>[[A<e>]]"},
      {chat(
           R"({"role": "assistant", "tool_calls": [{"id": null, "function": {"name": "f", "arguments": {"x": null, "n": 12345678901234567890123}}}]})"),
       R"(<u>Q<e><a>[[f{"x": null, "n": 12345678901234567890123}<e>]])"},
      {chat(R"({"role": "assistant", "function_call": {"name": "f", "arguments": "{\"x\":null}"}})"),
       R"(<u>Q<e><a>[[f{"x": null}<e>]])"},
      {fmt::format(
           R"({{"messages": [{{"role": "user", "content": "Q\n"}}, {1}, {0}, {1}, {{"role": "user", "content": "Q "}}, {1}]}})",
           asked, answered),
       "<u>Q\\n<e><a>[[A<e>]]<u>Q<e><a>[[A<e>]]<u>Q <e><a>[[A<e>]]"},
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

TEST_CASE("a worse answer beside an example makes it a preference") {
  const std::string expected =
      OneRecord(R"({"prompt": "Q", "chosen": "A", "rejected": "B"})", {.as_chat = true}).learnt();
  REQUIRE(contains(expected, "[[B<e>]]"));
  for (const char* example :
       {R"("messages": [{"role": "user", "content": "Q"}, {"role": "assistant", "content": "A"}])",
        R"("instruction": "Q", "output": "A")", R"("prompt": "Q", "completion": "A")"}) {
    CHECK(OneRecord(fmt::format(R"({{{}, "rejected_response": "B"}})", example), {.as_chat = true}).learnt() ==
          expected);
  }
  CHECK(OneRecord(R"({"input": {"messages": [{"role": "user", "content": "Q"}]},
                      "preferred_output": [{"role": "assistant", "content": "A"}],
                      "non_preferred_output": [{"role": "assistant", "content": "B"}]})",
                  {}, "a.json")
            .learnt() == expected);
}

TEST_CASE("--columns reaches into objects and lists, and takes the first key that a record has") {
  const auto learnt = [](const char* text, const char* prompt, const char* completion, const char* name = "a.jsonl") {
    return OneRecord(text, {.columns = {{"prompt", prompt}, {"completion", completion}}}, name).learnt();
  };
  CHECK(learnt(R"({"t": {"en": "P", "de": "C"}})", "t.en", "T.De") == "P[[C]]");
  CHECK(learnt(R"({"t.en": "P", "t": {"en": "no", "all": ["C", "no"]}})", "t.en", "t.all.0") == "P[[C]]");
  CHECK(learnt(R"({"question": null, "query": "P", "a": "C"})", "question|query", "a|b") == "P[[C]]");
  CHECK(learnt(R"({"question": "", "query": "P", "a": "C"})", "question|query", "a") == "P[[C]]");
  const Reading formatted{.columns = {{"completion", "a"}}, .prompt_format = "<{t.en}"};
  CHECK(all_ids(OneRecord("{\"t\": {\"en\": \"P\"}, \"a\": \"C\"}\n{\"t\": {\"de\": 1}, \"a\": \"D\"}", formatted)
                    .options()) == Ids{'<', 'P', 'C', '<', 'D'});
  CHECK(contains(refusal(OneRecord(R"({"t": {"eng": "P"}, "a": "C"})", formatted).options()), "names {t.en}"));
  CHECK(learnt("q,answers\nP,\"{'text': ['C'], 'start': [3]}\"\n", "q", "answers.text.0", "a.csv") == "P[[C]]");
  CHECK(contains(
      refusal(OneRecord(R"({"t": {"en": "P"}})", {.columns = {{"prompt", "t.en"}, {"completion", "t.fr"}}}).options()),
      "t.fr"));
}

TEST_CASE("records are taken from an object that wraps them, unless two arrays could be meant") {
  const std::string records = R"([{"prompt": "P", "completion": "C"}])";
  CHECK(OneRecord(R"({"tags": ["a"], "data": )" + records + "}", {}, "a.json").learnt() == "P[[C]]");
  const std::string both = fmt::format(R"({{"train": {0}, "test": {0}}})", records);
  CHECK(contains(refusal(OneRecord(both, {}, "a.json").options()), R"("test")"));
}

TEST_CASE("a template for tools may need them") {
  OneRecord record(R"({"tools": [{"type": "function", "function": {"name": "f"}}],
                       "messages": [{"role": "user", "content": "Q"}, {"role": "assistant", "content": "A"}]})",
                   {}, "a.json");
  const fs::path folder = record.options().model_folder / "additional_chat_templates";
  make_folder(folder);
  File::create(folder / "tool_use.jinja")
      .append("{{ raise_exception('no tools') if not tools }}{{ tools[0].function.name }}" +
              std::string(kShortTemplate));
  CHECK(record.learnt() == "f<u>Q<e><a>[[A<e>]]");
}

TEST_CASE("a tool's schema keeps its nulls, and a turn's are absent keys") {
  const Scratch scratch;
  OneRecord record(
      R"({"tools": [{"name": "f", "description": "D", "strict": null, "parameters": {"default": null}}],)"
      R"("messages": [{"role": "user", "content": "Q", "name": null}, {"role": "assistant", "content": "A"}]})");
  record.options().chat_template = scratch.write("t.jinja",
                                                 "{{ tools[0].function | tojson if tools }}{% for m in messages %}{{ "
                                                 "'!' if 'name' in m }}{{ m.content }};{% endfor %}");
  CHECK(record.learnt() == R"({"name": "f", "description": "D", "parameters": {"default": null}}Q;[[A;]])");
}

TEST_CASE("naming Alpaca's columns never drops its input") {
  const char* record = R"({"instruction": "I", "input": "X", "answer": "O"})";
  CHECK(OneRecord(record, {.columns = {{"completion", "answer"}}}).learnt() == "<u>I\\nX<e><a>[[O<e>]]");
  CHECK(
      contains(refusal(OneRecord(record, {.columns = {{"prompt", "instruction"}, {"completion", "answer"}}}).options()),
               "would leave out \"input\""));
}

TEST_CASE("finding a chat's targets writes it a few times, however many turns end in tags") {
  size_t writings = 0;
  const auto write = [&](const Chat& chat, bool prompts) {
    ++writings;
    std::string text;
    for (const Value& turn : chat.turns) text += "<" + turn["role"].string() + ">" + turn["content"].string() + "<e>";
    return text + (prompts ? "<assistant>" : "");
  };
  const TemplateCapabilities capabilities(write, false);
  Chat chat;
  for (size_t turn = 0; turn < 300; ++turn) {
    chat.add("user", turn % 2 == 0 ? fmt::format("<t{0}>Q</t{0}>", turn) : "Q ->");
    chat.add("assistant", "A>", true);
  }
  const jinja::Rendering whole{write(chat, false), {}};
  writings = 0;
  const std::vector<Range> targets = find_targets(chat, whole, capabilities, write, edges_as_found);
  CHECK(writings < 30);
  REQUIRE(targets.size() == 300);
  for (const Range target : targets) CHECK(whole.text.substr(target.begin, target.size()) == "A><e>");
}

TEST_CASE("a table with a space after every delimiter reads as one without") {
  CHECK(OneRecord("prompt, completion\nP, C\n", {}, "a.csv").learnt() == "P[[C]]");
  CHECK(OneRecord("prompt, completion\nP, \" C, D\"\n", {}, "a.csv").learnt() == "P[[ C, D]]");
  CHECK(OneRecord("prompt,completion\nP, C\n", {}, "a.csv").learnt() == "P[[ C]]");
}

TEST_CASE("naming columns drops no verdict on the answer, unless that key is ignored") {
  Reading reading{.columns = {{"prompt", "q"}, {"completion", "a"}}};
  const char* bad = R"({"q": "Q", "a": "A", "label": false})";
  const char* paired = R"({"q": "Q", "a": "A", "rejected_response": "B"})";
  CHECK(contains(refusal(OneRecord(bad, reading).options()), "--ignore label"));
  CHECK(contains(OneRecord(paired, reading).learnt(), "Q[[B]]"));
  CHECK(OneRecord(R"({"q": "Q", "a": "A", "label": 0})", reading).learnt() == "Q[[A]]");
  CHECK(OneRecord(R"({"prompt": "Q", "completion": "A", "rejected": false})").learnt() == "Q[[A]]");
  reading.ignored_keys = {"label", "rejected_response"};
  for (const char* record : {bad, paired}) CHECK(OneRecord(record, reading).learnt() == "Q[[A]]");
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
      {R"({"prompt": "a", "completion": "b", "label": 0})", "\"label\""},
      {R"({"prompt": "a", "completion": "b", "label": "0.0"})", "\"label\""},
      {R"({"instruction": "a", "output": "b", "kto_tag": false})", "\"kto_tag\""},
      {R"({"prompt": "a", "completion": "b", "loss_weight": 2})", "\"loss_weight\""},
      {answer(R"("content": "A", "loss_weight": 0.5)"), "\"loss_weight\" is 0.5"},
      {R"({"text": "a", "label": "b"})", "--columns"},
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
