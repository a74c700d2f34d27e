#pragma once

#include <optional>
#include <set>
#include <span>
#include <vector>

#include "base/file.h"
#include "base/function_ref.h"
#include "base/threads.h"
#include "data/answer_survey.h"
#include "data/dataset.h"
#include "data/example_encoder.h"
#include "data/token_file.h"

namespace stagecoach {

/// The most text that is held back in search of a place to cut it.
inline constexpr size_t kMostUncutTextBytes = 256 * kMiB;

/// The files of one `DataOptions`, turned into ids in bounded memory. The tokenizer and the chat template
/// are loaded when a file first needs them.
class Corpus {
 public:
  /// Refuses missing and empty files before any long work.
  /// Both arguments must outlive the corpus.
  Corpus(const DataOptions& options, const Threads& threads);

  const DataOptions& options() const { return *options_; }
  bool holds_examples() const { return !example_files_.empty(); }

  /// For plain text: visits each token file, and the ids of the other files in pieces, in the files' order. The stream
  /// goes on from one call to the next.
  void for_each_plain(std::span<const fs::path> files, FunctionRef<void(File, const TokenLayout&)> token_file,
                      FunctionRef<void(std::span<const Token>)> visit);
  /// Visits each record's sequences. A preference has two: the chosen, then the rejected. Plain text among the files
  /// comes as windows.
  void for_each_example(std::span<const fs::path> files, FunctionRef<void(std::span<const Example>)> visit);

  /// These describe what has been visited. With chats among it, the stop token is the end of a turn.
  std::optional<Token> stop_token();
  bool holds_preferences() const { return preferences_.value_or(false); }
  const ChatTemplate* chat_template() const;
  AnswerKind answer_kind() const {
    return has_windows_ ? AnswerKind::kFreeText : survey_.kind(options_->reading.remembered.labels);
  }
  /// Without its task. `learnt` says for each id whether it is a target.
  Framing framing(const std::vector<bool>& learnt = {});
  const std::vector<std::string>& warnings() const { return warnings_.lines(); }

 private:
  ExampleEncoder& encoder();
  void check_options();
  void encode_text(const fs::path& path, FunctionRef<void(std::span<const Token>)> visit);
  void encode_windows(std::span<const fs::path> files, FunctionRef<void(std::span<const Example>)> visit);
  /// Visits the sequences of each of a file's records, which are all `examples` or all documents.
  void encode_records(const fs::path& path, bool examples, FunctionRef<void(std::span<const Example>)> visit);

  const DataOptions* options_;
  const Threads* threads_;
  std::set<fs::path> example_files_;
  bool has_windows_ = false;
  std::optional<bool> preferences_;
  /// The last id of the document before, or -1 if that was empty.
  std::optional<Token> last_id_;
  std::unique_ptr<ExampleEncoder> encoder_;
  DataWarnings warnings_;
  AnswerSurvey survey_;
};

}  // namespace stagecoach
