#include "text/chat_template.h"

#include <doctest/doctest.h>

#include "helpers.h"

namespace stagecoach::test {
namespace {

std::string prompt(std::string_view name, const std::vector<Message>& messages) {
  return ChatTemplate::load({}, name).prompt(messages);
}

std::vector<std::string> replies(std::string_view name, const std::vector<Message>& messages) {
  std::vector<std::string> texts;
  for (const Exchange& exchange : ChatTemplate::load({}, name).exchanges(messages)) {
    if (!exchange.reply.empty()) texts.push_back(exchange.reply);
  }
  return texts;
}

std::string recognised(std::string_view jinja) {
  const Scratch scratch;
  scratch.write("chat_template.jinja", jinja);
  try {
    return std::string(ChatTemplate::load(scratch.path(), "").name());
  } catch (const InputError&) {
    return "unknown";
  }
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

TEST_CASE("an exported template is recognised again") {
  for (const std::string& name : chat_template_names()) {
    CHECK(recognised(ChatTemplate::load({}, name).jinja() + "\r\n") == name);
  }
}

TEST_CASE("a template is known by what it writes, and a look-alike is not taken for it") {
  const std::string loop =
      "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor %}";
  const auto with_system = [&](const std::string& text) {
    return "{% if messages[0].role != 'system' %}{{ '<|im_start|>system\\n" + text + "<|im_end|>\\n' }}{% endif %}" +
           loop;
  };
  CHECK(recognised(loop) == "chatml");
  CHECK(recognised(with_system("You are a helpful assistant.")) == "qwen2");
  CHECK(recognised(with_system("You are Qwen, created by Alibaba Cloud. You are a helpful assistant.")) == "qwen2.5");
  CHECK(recognised(with_system("You are a coachman. You are a helpful assistant.")) == "unknown");
  CHECK(recognised("{{ bos_token }}" + with_system("You are a helpful assistant.")) == "unknown");
  CHECK(recognised(loop + "<think>") == "unknown");
  CHECK(recognised("[INST] {{ messages[0].content }} [/INST]") == "unknown");
}

TEST_CASE("the template comes from the tokenizer config, or the error names the flag") {
  const Scratch scratch;
  const auto load = [&](const char* name) { ChatTemplate::load(scratch.path(), name); };
  CHECK(ChatTemplate::load(tokenizer_folder("chat"), "").name() == "chatml");
  CHECK(
      contains(message_of<InputError>([&] { load(""); }), "no chat template. Choose one with --chat-template: chatml"));
  CHECK(contains(message_of<InputError>([&] { load("vicuna"); }), "--chat-template vicuna is not known"));
  scratch.write("tokenizer_config.json", R"({"chat_template": [{"name": "rag", "template": "?"},
    {"name": "default", "template": "<|im_start|>{{ message.content }}<|im_end|>"}]})");
  CHECK(ChatTemplate::load(scratch.path(), "").name() == "chatml");
}

}  // namespace
}  // namespace stagecoach::test
