#include "data/example_encoder.h"

#include <algorithm>

#include "base/error.h"
#include "base/strings.h"
#include "text/tokenizer_files.h"

namespace stagecoach {

namespace {

bool starts_with(std::span<const Token> ids, std::span<const Token> start) {
  return ids.size() >= start.size() && std::ranges::equal(ids.first(start.size()), start);
}

}  // namespace

void Example::append(std::span<const Token> more, size_t first_target) {
  const size_t start = ids.size();
  ids.insert(ids.end(), more.begin(), more.end());
  if (first_target < more.size()) targets.push_back({start + first_target, ids.size()});
}

ExampleEncoder::ExampleEncoder(const DataOptions& options)
    : options_(&options), tokenizer_(options.reading.dialect->load_tokenizer(options)) {}

void ExampleEncoder::prepare_for(ParsedRecord& record, DataWarnings& warnings) {
  const ChatTemplate* chats = template_for(record, warnings);
  if (!chats) return;
  Chat& chat = std::get<Chat>(record.content);
  const std::string end = record.presumed_chat ? chats->end_of_turn() : "";
  if (tokenizer_.is_added(tokenizer_.find(end).value_or(-1)) && std::ranges::any_of(chat.turns, [&](const Value& turn) {
        return !is_assistant(turn) && find_text(turn["content"].string(), end) != std::string_view::npos;
      })) {
    throw InputError(
        "{}: the prompt holds {}, so it seems to be written as a chat already. Add --no-chat to take it as it is, or "
        "--as-chat to make it a user's turn.",
        record.place, end);
  }
  // What is expected of a question must not change its prompt.
  if (options_->reading.asking) return;
  chats->allow_reasoning(chat);
  if (auto* rejected = record.rejected ? std::get_if<Chat>(&*record.rejected) : nullptr) {
    // Both answers must follow one prompt.
    rejected->variables = chat.variables;
    chats->allow_reasoning(*rejected);
    chat.variables = rejected->variables;
  }
}

const ChatTemplate* ExampleEncoder::template_for(const ParsedRecord& record, DataWarnings& warnings) {
  const Reading& reading = options_->reading;
  const bool replaced = !options_->chat_template.empty();
  if (std::holds_alternative<Completion>(record.content) && (replaced || reading.gives_system())) {
    throw InputError("{}: a plain prompt and completion has no use for {}. Add --as-chat to make each pair a chat.",
                     record.place, replaced ? "--chat-template" : "--system");
  }
  if (!std::holds_alternative<Chat>(record.content)) return nullptr;
  if (chat_template_) return &*chat_template_;
  const ChatTemplate& chats =
      chat_template_.emplace(ChatTemplate::load(options_->model_folder, options_->chat_template, reading.clock));
  if (replaced && read_chat_template(options_->model_folder).value_or(chats.jinja()) != chats.jinja()) {
    warnings.add(
        fmt::format("the {} chat template replaces the model's own, also in a model that is saved.", chats.name()));
  }
  if (chats.end_of_turn().empty()) {
    warnings.add(fmt::format("the {} chat template ends an answer with nothing, so the model will not learn to stop.",
                             chats.name()));
  }
  return &chats;
}

std::vector<Example> ExampleEncoder::encode(const Content& content) const {
  if (const auto* document = std::get_if<Document>(&content)) return {Example{encode_start(document->text), {}}};
  if (const auto* pair = std::get_if<Completion>(&content)) return {encode_pair(*pair)};
  if (!chat_template_) throw Error("a chat is encoded before its template is loaded.");
  return encode_chat(*chat_template_, std::get<Chat>(content));
}

std::vector<Token> ExampleEncoder::encode_reply(const std::string& answer, bool as_chat) const {
  constexpr const char* kQuestion = "Which?";
  Chat chat{.turns = {}, .variables = options_->reading.remembered.template_arguments};
  chat.add("user", kQuestion);
  chat.add("assistant", answer, true);
  const Example example = encode(as_chat ? Content(chat) : Completion{kQuestion, answer}).back();
  const Range reply = example.targets.empty() ? Range() : example.targets.back();
  const auto ids = std::span(example.ids).subspan(reply.begin, reply.size());
  return {ids.begin(), ids.end()};
}

Example ExampleEncoder::encode_answer(WrittenAnswer answer) const {
  const std::string_view text = answer.text;
  const Range target = answer.target;
  Example apart{tokenizer_.encode(text.substr(0, target.begin)), {}, answer.altered};
  Example whole{{}, {target}, std::move(answer.altered)};
  whole.ids = tokenizer_.encode_spans(text, whole.targets);
  // The whole text's ids are those that the model knows, unless a token spans the end of the prompt.
  if (whole.targets[0].begin == apart.ids.size() && starts_with(whole.ids, apart.ids)) return whole;
  apart.append(tokenizer_.encode_continuation(text.substr(target.begin, target.size())), 0);
  apart.append(tokenizer_.encode_continuation(text.substr(target.end)), SIZE_MAX);
  return apart;
}

std::vector<Example> ExampleEncoder::encode_chat(const ChatTemplate& chats, const Chat& chat) const {
  std::vector<Example> sequences;
  chats.write_answers(chat, [&](WrittenAnswer answer) {
    Example next = encode_answer(std::move(answer));
    if (next.targets.empty()) return;
    if (!sequences.empty() && starts_with(std::span(next.ids).first(next.targets[0].begin), sequences.back().ids)) {
      const Example& before = sequences.back();
      next.targets.insert(next.targets.begin(), before.targets.begin(), before.targets.end());
      next.altered.insert(next.altered.begin(), before.altered.begin(), before.altered.end());
      sequences.pop_back();
    }
    sequences.push_back(std::move(next));
  });
  if (sequences.empty()) sequences.push_back({tokenizer_.encode(chats.write(chat).text), {}});
  return sequences;
}

/// The halves are encoded apart, so that the prompt has the ids that it will have in service.
Example ExampleEncoder::encode_pair(const Completion& pair) const {
  Example example{encode_start(pair.prompt), {}};
  std::vector<Token> answer =
      pair.prompt.empty() ? tokenizer_.encode(pair.completion) : tokenizer_.encode_continuation(pair.completion);
  if (const std::optional<Token> end = tokenizer_.end_of_text()) {
    if (answer.empty() || needs_end_after(answer.back())) answer.push_back(*end);
  }
  example.append(answer, 0);
  return example;
}

}  // namespace stagecoach
