#include "data/dataset.h"

#include "base/error.h"
#include "base/machine.h"
#include "data/corpus.h"
#include "data/example_dataset.h"
#include "data/records/remembered_columns.h"
#include "data/window_dataset.h"

namespace stagecoach {

void DataOptions::find_files(WantedSplit wanted) {
  if (!sources.empty()) return;
  FoundFiles found = find_data_files(files, wanted, reading.format, flag);
  files = std::move(found.files);
  sources = std::move(found.sources);
  file_warnings = std::move(found.warnings);
  const auto has_them = [&](const fs::path& path) { return has_named_columns(path, reading); };
  const bool names_columns = !reading.columns.empty() || !reading.prompt_format.empty();
  if (files.size() > 1 && names_columns && std::ranges::any_of(files, has_them)) reading.columns_may_be_absent = true;
}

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

std::vector<std::string> label_names(const DataSummary& summary, const std::vector<size_t>& labels) {
  const std::vector<std::string>& known = summary.framing.labels;
  if (known.size() == 1) return {labels.empty() ? "0" : "1"};
  std::vector<std::string> names;
  names.reserve(labels.size());
  for (const size_t label : labels) {
    names.push_back(label < known.size() ? known[label] : summary.unseen_labels[label - known.size()].first);
  }
  return names;
}

DataProfile DataProfile::of(const DataSummary& summary, size_t seq_len) {
  if (!summary.examples) return of_text(seq_len);
  if (const auto [count, most_tokens] = summary.drawn; count > 0) {
    const size_t typical = ceil_div(summary.tokens, summary.samples) + most_tokens;
    return {count * (summary.longest_sample + most_tokens),
            count * typical,
            ratio(most_tokens, typical),
            summary.answers,
            count,
            summary.common_tokens,
            false,
            LabelKind::kOne,
            0,
            true};
  }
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
