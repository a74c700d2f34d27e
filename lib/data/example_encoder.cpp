#include "data/example_encoder.h"

#include <algorithm>

#include "base/error.h"
#include "text/tokenizer_files.h"

namespace stagecoach {

void Example::append(std::span<const Token> more, size_t first_target) {
  const size_t start = ids.size();
  ids.insert(ids.end(), more.begin(), more.end());
  if (first_target < more.size()) targets.push_back({start + first_target, ids.size()});
}

ExampleEncoder::ExampleEncoder(const DataOptions& options)
    : options_(&options), tokenizer_(options.reading.dialect->load_tokenizer(options)) {}

void ExampleEncoder::prepare_for(const ParsedRecord& record, DataWarnings& warnings) {
  const Reading& reading = options_->reading;
  const bool replaced = !options_->chat_template.empty();
  if (std::holds_alternative<Completion>(record.content) && (replaced || reading.system)) {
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

Example ExampleEncoder::encode(const Content& content) const {
  if (const auto* document = std::get_if<Document>(&content)) return {encode_start(document->text), {}};
  if (const auto* pair = std::get_if<Completion>(&content)) return encode_pair(*pair);
  if (!chat_template_) throw Error("a chat is encoded before its template is loaded.");
  return encode_chat(*chat_template_, std::get<Chat>(content));
}

Example ExampleEncoder::encode_written(WrittenChat chat) const {
  std::vector<Token> ids = tokenizer_.encode_spans(chat.text, chat.targets);
  return {std::move(ids), std::move(chat.targets), std::move(chat.altered)};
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
