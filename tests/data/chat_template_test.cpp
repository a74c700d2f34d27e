#include "text/chat_template.h"

#include <doctest/doctest.h>

#include "helpers.h"

namespace stagecoach::test {
namespace {

std::string prompt(std::string_view name, const std::vector<Message>& messages) {
  return ChatTemplate::load({}, name).prompt(messages);
}

using Texts = std::vector<std::string>;

Chat chat_of(const std::vector<Message>& messages) {
  Chat chat;
  for (const auto& [role, content] : messages) chat.add(role, content, role == "assistant");
  return chat;
}

Texts targets_of(const WrittenChat& written) {
  Texts texts;
  for (const Range range : written.targets) texts.push_back(written.text.substr(range.begin, range.size()));
  return texts;
}

Texts replies(std::string_view name, const std::vector<Message>& messages) {
  return targets_of(ChatTemplate::load({}, name).write(chat_of(messages)));
}

ChatTemplate template_of(std::string_view jinja) {
  const Scratch scratch;
  return ChatTemplate::load({}, scratch.write("own.jinja", jinja).string(), 86400);
}

TEST_CASE("ChatML templates differ in their default system turn") {
  const std::string question = "<|im_start|>user\n Hi <|im_end|>\n<|im_start|>assistant\n";
  const auto system = [](const std::string& text) { return "<|im_start|>system\n" + text + "<|im_end|>\n"; };
  CHECK(prompt("chatml", {{"user", " Hi "}}) == question);
  CHECK(prompt("qwen3", {{"user", " Hi "}}) == question);
  CHECK(prompt("SmolLM2", {{"user", " Hi "}}) ==
        system("You are a helpful AI assistant named SmolLM, trained by Hugging Face") + question);
  CHECK(prompt("qwen2.5", {{"user", " Hi "}}) ==
        system("You are Qwen, created by Alibaba Cloud. You are a helpful assistant.") + question);
  for (const char* name : {"chatml", "smollm2", "qwen2", "qwen2.5", "qwen3"}) {
    CHECK(prompt(name, {{"system", "Be brief."}, {"user", " Hi "}}) == system("Be brief.") + question);
    CHECK(ChatTemplate::load({}, name).end_of_turn() == "<|im_end|>");
  }
}

TEST_CASE("Llama 3 trims each turn, and from 3.1 writes a pinned date") {
  const std::string question =
      "<|start_header_id|>user<|end_header_id|>\n\nHi<|eot_id|><|start_header_id|>assistant<|end_header_id|>\n\n";
  const std::string dated =
      "<|begin_of_text|><|start_header_id|>system<|end_header_id|>\n\n"
      "Cutting Knowledge Date: December 2023\nToday Date: 26 Jul 2024\n\n";
  CHECK(prompt("llama3", {{"user", "\u00a0Hi\n"}}) == "<|begin_of_text|>" + question);
  CHECK(prompt("llama3.1", {{"user", "Hi"}}) == dated + "<|eot_id|>" + question);
  CHECK(prompt("llama3.1", {{"system", " Be brief. "}, {"user", "Hi"}}) == dated + "Be brief.<|eot_id|>" + question);
}

TEST_CASE("Qwen3 keeps reasoning only after the last question") {
  using Texts = std::vector<std::string>;
  const Message question{"user", "?"};
  const Message reasoned{"assistant", "<think>hm\n</think>\nYes"};
  CHECK(replies("qwen3", {question, reasoned, question, reasoned}) ==
        Texts{"Yes<|im_end|>", "<think>\nhm\n</think>\n\nYes<|im_end|>"});
  CHECK(replies("qwen3", {question, {"assistant", "A"}, {"assistant", "\nB"}}) ==
        Texts{"A<|im_end|>", "<think>\n\n</think>\n\nB<|im_end|>"});
  CHECK(replies("qwen3", {reasoned}) == Texts{"Yes<|im_end|>"});
}

TEST_CASE("targets are found in templates with no generation marks") {
  // Answers that repeat their questions would mislead a search for their words.
  const Chat chat = chat_of({{"user", "a"},
                             {"assistant", "a"},
                             {"user", "b a"},
                             {"assistant", "<t>hm</t>b"},
                             {"user", "b"},
                             {"assistant", "<t>so</t>c"}});
  const auto targets = [&](std::string_view jinja) { return targets_of(template_of(jinja).write(chat)); };
  CHECK(targets("{% for m in messages %}<{{ m.role }}>{{ m.content }}<end>\n{% endfor %}{% if add_generation_prompt "
                "%}<assistant>{% endif %}") == Texts{"a<end>", "<t>hm</t>b<end>", "<t>so</t>c<end>"});
  CHECK(targets("{% for m in messages %}{{ '[Q] ' + m.content + ' [A]' if m.role == 'user' else ' ' + m.content + "
                "'</s>' }}{% endfor %}") == Texts{" a</s>", " <t>hm</t>b</s>", " <t>so</t>c</s>"});
  // This one rewrites every answer but the last.
  CHECK(
      targets("{% for m in messages %}<{{ m.role }}>{{ m.content if loop.last else m.content.split('</t>')[-1] }}<end>"
              "{% endfor %}{% if add_generation_prompt %}<assistant>{% endif %}") ==
      Texts{"a<end>", "b<end>", "<t>so</t>c<end>"});
  CHECK(contains(message_of<InputError>(
                     [&] { targets("{% for m in messages | reverse %}{{ m.role }}:{{ m.content }};{% endfor %}"); }),
                 "it cannot be told where turn 2 lies"));
}

TEST_CASE("what a template leaves out is named, and its date is the one that it is given") {
  const ChatTemplate chats = template_of(
      "{{ strftime_now('%d %b %Y') }}{% for m in messages if m.role != 'system' %}"
      "<{{ m.role }}>{{ m.content }}<end>{% endfor %}");
  const WrittenChat written =
      chats.write(chat_of({{"system", "Hush"}, {"user", "{{ 7 * 7 }}"}, {"assistant", "{% x"}}));
  CHECK(written.text == "02 Jan 1970<user>{{ 7 * 7 }}<end><assistant>{% x<end>");
  CHECK(written.altered == Texts{"the \"content\" of some system turns"});
  CHECK(chats.end_of_turn() == "<end>");
}

TEST_CASE("the template comes from the tokenizer config, or the error names the flag") {
  const Scratch scratch;
  const auto load = [&](const char* name) { ChatTemplate::load(scratch.path(), name); };
  CHECK(ChatTemplate::load(tokenizer_folder("chat"), "").name() == "model's own");
  CHECK(
      contains(message_of<InputError>([&] { load(""); }), "no chat template. Choose one with --chat-template: chatml"));
  CHECK(contains(message_of<InputError>([&] { load("vicuna"); }), "--chat-template vicuna is not known"));
  scratch.write("tokenizer_config.json", R"({"chat_template": [{"name": "rag", "template": "?"},
    {"name": "default", "template": "{{ bos_token }}{{ messages[0].content }}!"}], "bos_token": {"content": "<s>"}})");
  CHECK(ChatTemplate::load(scratch.path(), "").prompt(chat_of({{"user", "Hi"}})) == "<s>Hi!");
}

}  // namespace
}  // namespace stagecoach::test
