#pragma once

#include <optional>
#include <span>
#include <vector>

#include "data/dataset.h"
#include "data/records.h"
#include "data/token_file.h"
#include "text/chat_template.h"
#include "text/tokenizer.h"

namespace stagecoach {

/// The most text that is held back in search of a place to cut it.
inline constexpr size_t kMostUncutTextBytes = 256 * kMiB;

/// A whole example or chat, before it is cut to the sequence length.
struct Example {
  std::vector<Token> ids;
  std::vector<Range> targets;  ///< of `ids`
};

bool is_token_file(const fs::path& path);

/// The files of one `DataOptions`, turned into ids in bounded memory. The tokenizer and the chat template
/// are loaded when a file first needs them.
class Corpus {
 public:
  /// Refuses missing and empty files, and a mix of examples and plain text, before any long work.
  /// Both arguments must outlive the corpus.
  Corpus(const DataOptions& options, const Threads& threads);

  const DataOptions& options() const { return *options_; }
  bool holds_examples() const { return examples_; }

  /// For plain text: visits each token file, and the ids of the other files in pieces, in the files' order.
  void for_each_plain(FunctionRef<void(File, const TokenLayout&)> token_file,
                      FunctionRef<void(std::span<const Token>)> visit);
  void for_each_example(FunctionRef<void(const Example&)> visit);

  /// Both describe the examples visited so far. With chats among them, the stop token is the end of a turn.
  std::optional<Token> stop_token();
  const std::optional<ChatTemplate>& chat_template() const { return chat_template_; }

 private:
  const Tokenizer& tokenizer();
  void encode_text(const fs::path& path, FunctionRef<void(std::span<const Token>)> visit);
  /// Visits the records of a JSON Lines file, some megabytes at a time. A document is an example with no targets.
  void encode_records(const fs::path& path, FunctionRef<void(std::span<const Example>)> visit);

  const DataOptions* options_;
  const Threads* threads_;
  bool examples_ = false;
  std::optional<Tokenizer> tokenizer_;
  std::optional<ChatTemplate> chat_template_;
};

}  // namespace stagecoach
