#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <variant>

#include "data/containers/record_reader.h"
#include "data/records/columns.h"
#include "text/chat.h"

namespace stagecoach {

struct Document {
  std::string text;
};

struct Completion {
  std::string prompt;
  std::string completion;
};

using Content = std::variant<Document, Completion, Chat>;

/// What a record means.
struct ParsedRecord {
  /// Such as "notes.csv, line 3".
  std::string place;
  Content content;
  size_t bytes = 0;
  /// For a preference: the same prompt with the worse answer.
  std::optional<Content> rejected{};
  /// It is a plain prompt that was made a chat without the user's asking.
  bool presumed_chat = false;

  bool is_example() const { return !std::holds_alternative<Document>(content); }
};

/// The records of a file in any container, each as one of the record types of docs/data.md.
class RecordParser {
 public:
  /// The path and the warnings must outlive it.
  RecordParser(const fs::path& path, Reading reading, DataWarnings& warnings);
  RecordParser(const RecordParser&) = delete;
  RecordParser& operator=(const RecordParser&) = delete;

  /// Nothing at the end of the file. A record of no known type is an `InputError` that names its place and the key.
  std::optional<ParsedRecord> read();

  /// Of the record that was read last, as `Record::written`.
  const Value& fields() const { return record_.written; }

  /// Names the keys that nothing has read: neither the parser nor, of a turn's keys, the template `jinja`.
  void warn_of_unused(std::string_view jinja) const;

 private:
  bool has(const std::string& role) const;
  Value take(const std::string& role);
  std::string take_text(const std::string& role);
  /// The same, but an object or a list is its JSON text.
  std::string take_answer(const std::string& role);
  std::optional<Value> take_turns(const std::string& role);
  [[noreturn]] void refuse_missing(const std::string& name) const;
  void refuse_unsupported_keys() const;
  /// One whose label is false, or `by_number` also 0 or -1.
  void refuse_answer_to_avoid(bool by_number) const;

  /// Whether a record that is to be answered leaves this role open.
  bool left_open(const std::string& role) const;

  Content content();
  Content document();
  Chat messages(const std::string& role);
  /// `answer` is the role of the text or turns that are learnt.
  Content pair(const std::string& answer = "completion", const std::string& prompt = "prompt");
  Chat alpaca(const std::string& answer);
  /// The role of the answer in this file's Alpaca records.
  std::string alpaca_output() const;
  void refuse_to_drop_input() const;
  void add_answer(const std::string& role, Chat& chat);

  // These are in generated.cpp.
  /// Whether the record is a line of `generate --data`, whose `output` is its answer.
  bool holds_generated() const;
  bool is_from_generate() const;
  /// Leaves out one that cannot be learnt, with a warning.
  bool skips_generated();
  Content generated();

  // These are in preferences.cpp.
  bool holds_preference() const;
  /// The chosen, then the rejected.
  std::pair<Content, Content> preference();
  /// The key of a worse answer beside an ordinary example, or empty.
  std::string worse_answer_key() const;
  std::pair<Content, Content> with_worse_answer();
  std::optional<std::pair<Content, Content>> whole_chats();
  std::pair<Content, Content> transcripts();
  std::pair<Content, Content> preferred_outputs();
  /// `prompt`, with the answer of each role after it.
  std::pair<Content, Content> with_each_answer(Chat prompt, const std::string& better, const std::string& worse);

  Chat with_context(Chat chat);
  /// Puts the text of the model's prompt format around each question.
  void wrap_questions(Content& content) const;

  const fs::path& path_;
  Reading reading_;
  DataWarnings& warnings_;
  Columns columns_;
  std::unique_ptr<RecordReader> records_;
  Record record_;
  std::set<std::string> turn_keys_;
  PromptFormat question_format_;
  bool has_read_ = false;
  bool presumed_chat_ = false;
};

}  // namespace stagecoach
