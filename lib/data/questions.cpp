#include "data/questions.h"

#include "base/error.h"
#include "base/units.h"
#include "text/value_json.h"

namespace stagecoach {

namespace {

std::string members_of(const Value& fields) {
  std::string text;
  for (const auto& [key, value] : fields.dict()) {
    std::string name = key.string();
    for (bool taken = name == "output"; taken; taken = !fields[name].is_undefined()) name.insert(0, "expected_");
    text.append(to_json(name)).append(": ").append(to_json(value)).append(", ");
  }
  return text;
}

}  // namespace

QuestionReader::QuestionReader(DataOptions options) : options_(std::move(options)), encoder_(options_) {
  options_.reading.asking = true;
  for (const fs::path& path : options_.files) {
    if (format_of(path, options_.reading) != DataFormat::kTokens) continue;
    throw InputError("{} {} is a token file, which holds no prompts. Give records, or lines of text.", options_.flag,
                     path.string());
  }
}

std::string QuestionReader::end_of_turn() const {
  const std::optional<ChatTemplate>& chats = encoder_.chat_template();
  return chats ? chats->end_of_turn() : "";
}

std::optional<Question> QuestionReader::read() {
  while (reader_ || files_opened_ < options_.files.size()) {
    if (!reader_) {
      reader_ = std::make_unique<RecordParser>(options_.files[files_opened_++], options_.reading, warnings_);
    }
    if (std::optional<ParsedRecord> record = reader_->read()) {
      encoder_.prepare_for(*record, warnings_);
      const std::string place = record->place;
      return at_place(place, [&] { return pose(std::move(*record)); });
    }
    const std::optional<ChatTemplate>& chats = encoder_.chat_template();
    reader_->warn_of_unused(chats ? chats->jinja() : "");
    reader_.reset();
  }
  return std::nullopt;
}

Question QuestionReader::pose(ParsedRecord record) const {
  // Tokenizing takes many times a text's own memory.
  if (const size_t most = options_.reading.most_record_bytes / 4; record.bytes > most) {
    throw InputError("its prompt and answer are over the limit of {}. {}.", format_bytes(most),
                     options_.reading.too_large_remedy);
  }
  Question question{record.place, members_of(reader_->fields()), {}};
  const std::optional<ChatTemplate>& chats = encoder_.chat_template();
  if (auto* pair = std::get_if<Completion>(&record.content)) {
    if (!pair->prompt.empty()) question.prompt = encoder_.encode_start(pair->prompt);
    if (!pair->completion.empty()) question.expected = std::move(pair->completion);
  } else if (auto* chat = std::get_if<Chat>(&record.content); chat && chats) {
    question.chat = true;
    if (is_assistant(chat->turns.back())) {
      // A call has no one right spelling.
      if (!chat->turns.back()["tool_calls"].truthy()) question.expected = chat->turns.back()["content"].string();
      chat->turns.pop_back();
    }
    if (!chat->turns.empty()) question.prompt = tokenizer().encode(chats->prompt(*chat));
  }
  if (question.prompt.empty()) throw InputError("the prompt is empty. Fill it, or remove the record.");
  return question;
}

}  // namespace stagecoach
