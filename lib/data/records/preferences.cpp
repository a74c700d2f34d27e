// The ways in which a record gives a prompt, and a better and a worse answer to it.

#include <algorithm>

#include "base/error.h"
#include "base/strings.h"
#include "data/records/record_parser.h"
#include "data/records/turns.h"

namespace stagecoach {

bool RecordParser::holds_preference() const {
  if (columns_.is_mapped("chosen") || columns_.is_mapped("rejected")) return true;
  if (columns_.is_mapped("completion") || columns_.is_mapped("messages") || columns_.is_mapped("text")) return false;
  if (has("preferred_output") || has("non_preferred_output")) return true;
  return columns_.was_seen("chosen") && columns_.was_seen("rejected") && (has("chosen") || has("rejected"));
}

std::pair<Content, Content> RecordParser::preference() {
  if (reading_.columns.empty()) refuse_unsupported_keys();
  if (!has("chosen") && (has("preferred_output") || has("non_preferred_output"))) return preferred_outputs();
  for (const char* role : {"chosen", "rejected"}) {
    if (!has(role)) refuse_missing(columns_.name_of(role));
  }
  if (take_turns("chosen").has_value() != take_turns("rejected").has_value()) {
    throw InputError(R"("{}" and "{}" must both be text, or both be turns.)", columns_.name_of("chosen"),
                     columns_.name_of("rejected"));
  }
  if (auto chats = whole_chats()) return std::move(*chats);
  if (has("prompt") || columns_.is_mapped("prompt") || !reading_.prompt_format.empty()) {
    return {pair("chosen"), pair("rejected")};
  }
  if (has("instruction")) return {alpaca("chosen"), alpaca("rejected")};
  if (!has("messages") && !has("conversations")) return transcripts();
  return with_each_answer(messages(has("messages") ? "messages" : "conversations"), "chosen", "rejected");
}

std::pair<Content, Content> RecordParser::with_each_answer(Chat prompt, const std::string& better,
                                                           const std::string& worse) {
  if (is_assistant(prompt.turns.back())) {
    throw InputError(R"(the chat ends with the assistant's turn, so "{}" and "{}" answer nothing.)", better, worse);
  }
  prompt.learnt.assign(prompt.turns.size(), false);
  Chat rejected = prompt;
  add_answer(better, prompt);
  add_answer(worse, rejected);
  return {std::move(prompt), std::move(rejected)};
}

/// As OpenAI has it: "input" is the request, with its turns and tools.
std::pair<Content, Content> RecordParser::preferred_outputs() {
  if (!has("input")) refuse_missing("input");
  const Value request = unpack_json(take("input"), "input", reading_);
  Chat prompt;
  add_turns(request["messages"], "input.messages", Answers::kContext, reading_, prompt, turn_keys_);
  if (request["tools"].truthy()) prompt.tools = read_tools(request["tools"], "input.tools", reading_);
  return with_each_answer(with_context(std::move(prompt)), "preferred_output", "non_preferred_output");
}

std::string RecordParser::worse_answer_key() const {
  if (reading_.asking || columns_.is_mapped("text")) return "";
  const auto is_answer = [&](const char* key) {
    const Value& value = columns_.find(record_, columns_.name_of(key));
    return value.truthy() && !value.is_number();
  };
  if (!columns_.is_mapped("completion") && !columns_.is_mapped("messages")) {
    return is_answer("rejected_response") ? "rejected_response" : is_answer("rejected") ? "rejected" : "";
  }
  // Whoever names the chosen answer wants it alone.
  const std::string answer = lower_case(columns_.name_of(columns_.is_mapped("messages") ? "messages" : "completion"));
  return columns_.are_renamed() && !answer.starts_with("chosen") && is_answer("rejected_response") ? "rejected_response"
                                                                                                   : "";
}

/// As ms-swift has it: the example's last answer is the chosen one, and the turns before it are the prompt.
std::pair<Content, Content> RecordParser::with_worse_answer() {
  const std::string key = worse_answer_key();
  Content chosen = content();
  if (const auto* pair = std::get_if<Completion>(&chosen)) return {*pair, Completion{pair->prompt, take_answer(key)}};
  auto* chat = std::get_if<Chat>(&chosen);
  if (!chat || !is_assistant(chat->turns.back())) {
    throw InputError("\"{}\" is a worse answer, but the record ends with no answer to prefer to it.", key);
  }
  std::fill(chat->learnt.begin(), chat->learnt.end() - 1, false);
  Chat rejected = *chat;
  rejected.turns.pop_back();
  rejected.learnt.pop_back();
  add_answer(key, rejected);
  return {std::move(chosen), std::move(rejected)};
}

/// Each side holds the prompt's turns too.
std::optional<std::pair<Content, Content>> RecordParser::whole_chats() {
  if (!take_turns("chosen")) return std::nullopt;
  Chat chosen;
  Chat rejected;
  add_answer("chosen", chosen);
  add_answer("rejected", rejected);
  if (is_assistant(chosen.turns.front())) return std::nullopt;

  const auto alike = std::ranges::mismatch(chosen.turns, rejected.turns).in1 - chosen.turns.begin();
  if (alike == 0) throw InputError(R"("chosen" and "rejected" start with different turns, so they share no prompt.)");
  for (Chat* chat : {&chosen, &rejected}) std::fill_n(chat->learnt.begin(), alike, false);
  if (has("prompt")) {
    Chat prompt;
    const std::optional<Value> turns = take_turns("prompt");
    turns ? add_turns(*turns, "prompt", Answers::kLearnt, reading_, prompt, turn_keys_)
          : prompt.add("user", take_text("prompt"));
    if (std::search(chosen.turns.begin(), chosen.turns.end(), prompt.turns.begin(), prompt.turns.end()) ==
        chosen.turns.end()) {
      throw InputError(R"("chosen" and "rejected" are whole chats, but "{}" is not in them. Keep one prompt.)",
                       columns_.name_of("prompt"));
    }
  }
  return std::pair<Content, Content>(with_context(std::move(chosen)), with_context(std::move(rejected)));
}

/// Two texts of "Human:" and "Assistant:" turns. Any other common start may be chance, with the prompt in another
/// column.
std::pair<Content, Content> RecordParser::transcripts() {
  constexpr std::string_view kHeader = "\n\nAssistant:";
  size_t cut = std::string::npos;
  const std::string chosen = take_turns("chosen") ? "" : take_text("chosen");
  const std::string rejected = take_turns("rejected") ? "" : take_text("rejected");
  if (reading_.as_chat != true) {
    cut = std::string_view(chosen.begin(), std::ranges::mismatch(chosen, rejected).in1).rfind(kHeader);
  }
  if (cut == std::string::npos) {
    throw InputError("the preference has no prompt. The file has {}. Name it, as in --columns prompt=NAME.",
                     columns_.all());
  }
  cut += kHeader.size();
  return {Completion{chosen.substr(0, cut), chosen.substr(cut)},
          Completion{chosen.substr(0, cut), rejected.substr(cut)}};
}

}  // namespace stagecoach
