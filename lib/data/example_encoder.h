#pragma once

#include <optional>
#include <string>
#include <vector>

#include "data/dataset.h"
#include "data/records/record_parser.h"
#include "text/chat_template.h"
#include "text/tokenizer.h"

namespace stagecoach {

/// One whole sequence of an example or a chat. A document is one with no targets.
struct Example {
  std::vector<Token> ids;
  std::vector<Range> targets;  ///< of `ids`
  /// As `WrittenChat::altered`.
  std::vector<std::string> altered{};
  /// It is a window of plain text among examples, and so has no prompt.
  bool is_window = false;

  /// Adds ids, which are targets from `first_target` on.
  void append(std::span<const Token> more, size_t first_target);
};

/// From a record's content to ids, with start and end tokens where `transformers` and TRL put them.
class ExampleEncoder {
 public:
  /// `options` must outlive it.
  explicit ExampleEncoder(const DataOptions& options);
  virtual ~ExampleEncoder() = default;

  /// Fits a chat to its template, and refuses options that a pair would ignore.
  virtual void prepare_for(ParsedRecord& record, DataWarnings& warnings);
  /// In place of the one that the first chat would load.
  void use_template(ChatTemplate chats) { chat_template_ = std::move(chats); }
  /// After `prepare_for` the same record. Any number of threads may call it at once.
  /// A chat gives several sequences if the prompt for one answer does not start with the ids up to the answer before.
  std::vector<Example> encode(const Content& content) const;
  /// The ids that are learnt for this answer to a question, with its end. As a chat, it needs the template loaded.
  std::vector<Token> encode_reply(const std::string& answer, bool as_chat) const;
  /// The first piece of a text, or of a prompt, with any start token.
  virtual std::vector<Token> encode_start(std::string_view text) const { return tokenizer_.encode_prompt(text); }
  /// Whether a document or a completion that ends with `last` is to be followed by the end of text.
  virtual bool needs_end_after(Token last) const { return last != tokenizer_.end_of_text(); }

  const Tokenizer& tokenizer() const { return tokenizer_; }
  const std::optional<ChatTemplate>& chat_template() const { return chat_template_; }

 protected:
  virtual std::vector<Example> encode_chat(const ChatTemplate& chats, const Chat& chat) const;
  /// Loads the template for the first chat. Null if the record is no chat.
  const ChatTemplate* template_for(const ParsedRecord& record, DataWarnings& warnings);

 private:
  Example encode_pair(const Completion& pair) const;
  Example encode_answer(WrittenAnswer answer) const;

  const DataOptions* options_;
  Tokenizer tokenizer_;
  std::optional<ChatTemplate> chat_template_;
};

}  // namespace stagecoach
