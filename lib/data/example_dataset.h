#pragma once

#include "data/corpus.h"
#include "data/dataset.h"

namespace stagecoach {

/// Examples and chats, a sample each. Its positions read every id but the last, so a sample of `seq_len`
/// positions holds `seq_len + 1` ids; a longer example is left out, and a longer chat loses its last answers.
class ExampleDataset final : public Dataset {
 public:
  explicit ExampleDataset(Corpus& corpus);

  const DataSummary& summary() const override { return summary_; }
  void read(size_t index, Sample& sample) const override;
  PromptKey prompt_key(size_t index) const override;
  std::uint64_t fingerprint() const override { return fingerprint_; }

 private:
  /// Appends one stored sequence to `sample`.
  void read_sequence(size_t index, Sample& sample) const;

  File ids_ = File::temporary();      ///< the sequences end to end, with each target stored as ~id
  File starts_ = File::temporary();   ///< where each sequence starts in `ids_`, and where the last ends
  File prompts_ = File::temporary();  ///< a hash for each sample
  std::shared_ptr<const Dialect> dialect_;
  DataSummary summary_;
  std::uint64_t fingerprint_ = 0;
};

}  // namespace stagecoach
