#include "data/dataset.h"

#include "base/error.h"
#include "base/machine.h"
#include "data/corpus.h"
#include "data/example_dataset.h"
#include "data/window_dataset.h"

namespace stagecoach {

std::unique_ptr<Dataset> open_dataset(const DataOptions& options, const Threads& threads) {
  if (options.seq_len == 0) throw InputError("--seq-len must be 1 or more.");
  std::unique_ptr<Dataset> dataset;
  if (Corpus corpus(options, threads); corpus.holds_examples()) {
    dataset = std::make_unique<ExampleDataset>(corpus);
  } else {
    dataset = std::make_unique<WindowDataset>(corpus);
  }
  trim_heap();  // the tokenizer went with the corpus
  return dataset;
}

DataProfile DataProfile::of(const DataSummary& summary, size_t seq_len) {
  if (!summary.examples) return of_text(seq_len);
  return {summary.longest_sample,
          ceil_div(summary.tokens, summary.samples),
          ratio(summary.targets, summary.tokens),
          summary.answers,
          summary.sequences_per_sample,
          summary.common_tokens,
          summary.use != ModelUse::kGenerate,
          summary.framing.label_kind.value_or(LabelKind::kOne),
          summary.framing.labels.size()};
}

}  // namespace stagecoach
