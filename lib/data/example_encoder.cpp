#include "data/example_encoder.h"

#include <algorithm>

#include "base/error.h"
#include "text/tokenizer_files.h"

namespace stagecoach {
namespace {

void append_ids(Example& example, std::span<const Token> ids, size_t first_target) {
  const size_t start = example.ids.size();
  example.ids.insert(example.ids.end(), ids.begin(), ids.end());
  if (first_target < ids.size()) example.targets.push_back({start + first_target, example.ids.size()});
}

}  // namespace

ExampleEncoder::ExampleEncoder(const DataOptions& options)
    : options_(&options),
      tokenizer_(Tokenizer::load(options.model_folder, options.vocab_size, options.listed_tokens)) {}

void ExampleEncoder::prepare_for(const ParsedRecord& record, DataWarnings& warnings) {
  const Reading& reading = options_->reading;
  const bool replaced = !options_->chat_template.empty();
  if (std::holds_alternative<Completion>(record.content) && !reading.as_first_release && (replaced || reading.system)) {
    throw InputError("{}: a plain prompt and completion has no use for {}. Add --as-chat to make each pair a chat.",
                     record.place, replaced ? "--chat-template" : "--system");
  }
  if (chat_template_ || !std::holds_alternative<Chat>(record.content)) return;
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
}

std::vector<Token> ExampleEncoder::encode_start(std::string_view text) const {
  return options_->reading.as_first_release ? tokenizer_.encode(text) : tokenizer_.encode_prompt(text);
}

Example ExampleEncoder::encode(const Content& content) const {
  if (const auto* document = std::get_if<Document>(&content)) return {encode_start(document->text), {}};
  if (const auto* pair = std::get_if<Completion>(&content)) return encode_pair(*pair);
  if (!chat_template_) throw Error("a chat is encoded before its template is loaded.");
  WrittenChat chat = chat_template_->write(std::get<Chat>(content));
  if (options_->reading.as_first_release) return encode_by_exchanges(chat);
  std::vector<Token> ids = tokenizer_.encode_spans(chat.text, chat.targets);
  return {std::move(ids), std::move(chat.targets), std::move(chat.altered)};
}

/// The halves are encoded apart, so that the prompt has the ids that it will have in service.
Example ExampleEncoder::encode_pair(const Completion& pair) const {
  Example example{encode_start(pair.prompt), {}};
  std::vector<Token> answer =
      pair.prompt.empty() ? tokenizer_.encode(pair.completion) : tokenizer_.encode_continuation(pair.completion);
  if (const std::optional<Token> end = tokenizer_.end_of_text()) {
    if (answer.empty() || answer.back() != *end || options_->reading.as_first_release) answer.push_back(*end);
  }
  append_ids(example, answer, 0);
  return example;
}

/// Each answer is encoded with the text since the last one, and is a target from where the ids differ from that text's.
Example ExampleEncoder::encode_by_exchanges(const WrittenChat& chat) const {
  const std::string_view text = chat.text;
  Example example;
  size_t done = 0;
  for (const Range answer : chat.targets) {
    const std::vector<Token> given = tokenizer_.encode(text.substr(done, answer.begin - done));
    const std::vector<Token> ids = tokenizer_.encode(text.substr(done, answer.end - done));
    append_ids(example, ids, static_cast<size_t>(std::ranges::mismatch(ids, given).in1 - ids.begin()));
    done = answer.end;
  }
  append_ids(example, tokenizer_.encode(text.substr(done)), SIZE_MAX);
  return example;
}

}  // namespace stagecoach
