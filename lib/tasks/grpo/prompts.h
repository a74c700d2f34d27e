#pragma once

#include <memory>

#include "data/dataset.h"
#include "runtime/decoding/answer.h"

namespace stagecoach {

/// What a reward needs of a prompt's record.
struct PromptRecord {
  /// Such as "sums.jsonl, line 3".
  std::string place;
  /// As `json_line_start` gives it.
  std::string line_start;
  std::optional<std::string> expected;
  PromptKind kind = PromptKind::kExample;
};

/// The records of some files, on disk, as prompts to draw answers for.
class PromptStore {
 public:
  /// `check` may refuse a record with an `InputError`. `number` goes into each sample's origin.
  PromptStore(const DataOptions& options, DrawnAnswers drawn, size_t number,
              FunctionRef<void(const PromptRecord&)> check);

  /// A sample is a prompt alone. Only its last token has a label, which means nothing. The store must outlive it.
  std::unique_ptr<Dataset> dataset() const;
  PromptRecord record(size_t index) const;
  const AnswerForm& form() const { return form_; }

 private:
  class Samples;

  /// Reads the prompt's tokens, and returns the bytes of the rest.
  Range read_tokens(size_t index, std::vector<Token>& tokens) const;

  size_t number_;
  /// For each record: its tokens, and then the rest as JSON.
  File records_ = File::temporary();
  /// Where those two start for each, and where the last ends.
  File starts_ = File::temporary();
  DataSummary summary_;
  AnswerForm form_;
  std::uint64_t fingerprint_ = 0;
};

}  // namespace stagecoach
