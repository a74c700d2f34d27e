#include "formats/gguf/chat.h"

#include "text/framed_template.h"
#include "text/tokenizer_files.h"
#include "text/value_json.h"

namespace stagecoach {
namespace {

/// llama.cpp gives a template only `bos_token` and `eos_token`, and those from the file's ids.
std::string with_token_variables(const std::string& jinja, const fs::path& folder, const ServedVocabulary& vocabulary) {
  const std::map<std::string, std::string> given{{"bos_token", vocabulary.bos}, {"eos_token", vocabulary.eos}};
  std::map<std::string, std::string> wanted = read_special_tokens(folder);
  for (const auto& [name, text] : given) wanted.try_emplace(name);
  std::string settings;
  for (const auto& [name, text] : wanted) {
    if (jinja.find(name) == std::string::npos || (given.contains(name) && given.at(name) == text)) continue;
    // A template's first line break after a statement is dropped.
    settings += fmt::format("{{% set {} = {} %}}\n", name, to_json(text));
  }
  return settings + jinja;
}

/// Stagecoach starts the assistant's turn even for a template that ignores `add_generation_prompt`.
std::string with_answer_header(std::string jinja, const ChatTemplate& chat) {
  if (jinja.find("add_generation_prompt") != std::string::npos) return jinja;
  Chat question;
  question.add("user", "Why?");
  const std::string header = chat.prompt(question).substr(chat.write(question).text.size());
  if (header.empty()) return jinja;
  if (jinja.ends_with('\n')) jinja.pop_back();
  return fmt::format("{}{{{{ {} if add_generation_prompt else '' }}}}", jinja, to_json(header));
}

}  // namespace

std::string sample_chat(const ChatTemplate& chat) {
  const std::vector<Message> turns{
      {"system", "Be brief."}, {"user", "Is it far?"}, {"assistant", "Six miles."}, {"user", "And the fare?"}};
  for (const size_t count : {turns.size(), turns.size() - 1}) {
    try {
      return chat.prompt(std::span(turns).last(count));
    } catch (const InputError&) {
      // Some templates refuse a system turn, or a second question.
    }
  }
  return chat.prompt(std::span(turns).last(1));
}

std::optional<ChatTemplate> served_template(const TextSource& text) {
  if (serves_plain_prompts(text) || !read_chat_template(text.folder)) return std::nullopt;
  const ChatTemplate own = ChatTemplate::load(text.folder, "");
  return ChatTemplate::of(framing_preamble(own, text.framing, Arguments::kForced) + own.jinja(), text.folder);
}

void describe_gguf_chat(const TextSource& text, const ServedVocabulary& vocabulary, GgufKeys& keys) {
  const std::string key = "tokenizer.chat_template";
  if (serves_plain_prompts(text)) keys.add_text(key, plain_template(text.framing));
  if (!text.chat) return;
  keys.add_text(key, with_token_variables(with_answer_header(text.chat->jinja(), *text.chat), text.folder, vocabulary));
  if (const auto for_tools = read_chat_template(text.folder, "tool_use")) {
    const std::string preamble =
        framing_preamble(ChatTemplate::load(text.folder, ""), text.framing, Arguments::kForced);
    keys.add_text(key + ".tool_use", with_token_variables(preamble + *for_tools, text.folder, vocabulary));
  }
}

}  // namespace stagecoach
