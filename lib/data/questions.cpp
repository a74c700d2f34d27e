#include "data/questions.h"

#include "base/error.h"
#include "base/units.h"
#include "text/value_json.h"

namespace stagecoach {

QuestionReader::QuestionReader(DataOptions options) : options_(std::move(options)), warnings_(options_.file_warnings) {
  options_.reading.asking = true;
  if (options_.model_use == ModelUse::kClassify) {
    whole_encoder_ = std::make_unique<WholeTextEncoder>(whole_text_encoder(options_));
    return;
  }
  encoder_ = std::make_unique<ExampleEncoder>(options_);
  for (const fs::path& path : options_.files) {
    if (format_of(path, options_.reading) != DataFormat::kTokens) continue;
    throw InputError("{} {} is a token file, which holds no prompts. Give records, or lines of text.", options_.flag,
                     path.string());
  }
}

std::optional<Question> QuestionReader::read_for_classifier() {
  while (whole_reader_ || files_opened_ < options_.files.size()) {
    if (!whole_reader_) {
      whole_reader_ = std::make_unique<TextRecordReader>(options_.files[files_opened_++], options_.reading,
                                                         TextShape::kLabelled, warnings_);
    }
    if (const std::optional<TextRecord> record = whole_reader_->read()) {
      if (record->is_blank()) {
        return Question{.place = record->place, .fields = record->fields, .prompt = {0}, .blank = true};
      }
      WholeText whole = at_place(record->place, [&] { return whole_encoder_->encode_texts(record->texts); });
      return Question{
          .place = record->place, .fields = record->fields, .prompt = std::move(whole.ids), .cut = whole.cut};
    }
    whole_reader_.reset();
  }
  return std::nullopt;
}

std::optional<Question> QuestionReader::read() {
  if (whole_encoder_) return read_for_classifier();
  while (reader_ || files_opened_ < options_.files.size()) {
    if (!reader_) {
      const fs::path& path = options_.files[files_opened_++];
      reader_ = std::make_unique<RecordParser>(path, options_.reading.of(path), warnings_);
    }
    if (std::optional<ParsedRecord> record = reader_->read()) {
      encoder_->prepare_for(*record, warnings_);
      const std::optional<ChatTemplate>& chats = encoder_->chat_template();
      survey_.add_prompt(*record, chats ? &*chats : nullptr);
      const std::string place = record->place;
      return at_place(place, [&] { return pose(std::move(*record)); });
    }
    const std::optional<ChatTemplate>& chats = encoder_->chat_template();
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
  Question question{record.place, reader_->fields(), {}};
  const std::optional<ChatTemplate>& chats = encoder_->chat_template();
  if (auto* pair = std::get_if<Completion>(&record.content)) {
    if (!pair->prompt.empty()) question.prompt = encoder_->encode_start(pair->prompt);
    if (!pair->completion.empty()) question.expected = std::move(pair->completion);
  } else if (auto* chat = std::get_if<Chat>(&record.content); chat && chats) {
    question.chat = true;
    if (is_assistant(chat->turns.back())) {
      // A call has no one right spelling.
      if (!chat->turns.back()["tool_calls"].truthy()) question.expected = chats->answer_of(chat->turns.back());
      question.may_reason = !chats->reasoning_of(chat->turns.back()).empty();
      chat->turns.pop_back();
    }
    const std::string text = chat->turns.empty() ? "" : chats->prompt(*chat);
    question.prompt = encoder_->tokenizer().encode(text);
    question.opens_reasoning = chats->reasoning_marks().open_after(text);
    question.may_reason =
        question.may_reason || (chats->knows_reasoning() && !chats->reasoning_marks().closed_after(text));
  }
  if (question.prompt.empty()) throw InputError("the prompt is empty. Fill it, or remove the record.");
  return question;
}

}  // namespace stagecoach
