#pragma once

#include "data/answer_survey.h"
#include "data/example_encoder.h"
#include "data/whole/whole_dataset.h"

namespace stagecoach {

/// A record that a model is to answer.
struct Question {
  std::string place;
  /// All of the record's, as `Record::written`.
  Value fields;
  std::vector<Token> prompt;
  /// Whether the prompt is a chat, whose answer ends with the template's end of turn.
  bool chat = false;
  /// Whether the prompt has begun the reasoning, so that the answer starts inside it.
  bool opens_reasoning = false;
  /// Whether reasoning may come before the answer: the template allows it, or the expected answer has some.
  bool may_reason = false;
  /// Its completion, or its last turn if that is the assistant's, without any reasoning.
  std::optional<std::string> expected{};

  /// A classifier's text was longer than it reads.
  bool cut = false;
  /// A classifier's record has no text, and so gets no label. Its prompt only holds its place.
  bool blank = false;

  size_t memory_bytes() const {
    return fields.bytes() + prompt.size() * sizeof(Token) + (expected ? expected->size() : 0);
  }
};

/// The records of some files, one at a time. A text file has one on each line.
class QuestionReader {
 public:
  explicit QuestionReader(DataOptions options);

  /// Nothing after the last. Any fault is an `InputError` that names its place.
  std::optional<Question> read();

  /// Those before the last record's.
  size_t files_finished() const { return files_opened_ - 1; }

  /// Not for a classifier.
  const ExampleEncoder& encoder() const { return *encoder_; }
  /// Of what has been read.
  const AnswerSurvey& survey() const { return survey_; }
  const std::vector<std::string>& warnings() const { return warnings_.lines(); }

 private:
  Question pose(ParsedRecord record) const;
  std::optional<Question> read_for_classifier();

  DataOptions options_;
  // One of the two, with its reader.
  std::unique_ptr<ExampleEncoder> encoder_;
  std::unique_ptr<WholeTextEncoder> whole_encoder_;
  DataWarnings warnings_;
  AnswerSurvey survey_;
  size_t files_opened_ = 0;
  std::unique_ptr<RecordParser> reader_;
  std::unique_ptr<TextRecordReader> whole_reader_;
};

}  // namespace stagecoach
