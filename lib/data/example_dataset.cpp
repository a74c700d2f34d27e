#include "data/example_dataset.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/hash.h"
#include "base/units.h"

namespace stagecoach {
namespace {

/// Appends the first `length` ids as they are stored, and returns how many are targets.
size_t append_marked(const Example& example, size_t length, std::vector<Token>& stored) {
  const size_t start = stored.size();
  const auto kept = std::span(example.ids).first(length);
  stored.insert(stored.end(), kept.begin(), kept.end());
  size_t targets = 0;
  for (const Range& range : example.targets) {
    // Nothing comes before the first id to predict it.
    for (size_t i = std::max<size_t>(range.begin, 1); i < std::min(range.end, length); ++i, ++targets) {
      stored[start + i] = ~example.ids[i];
    }
  }
  return targets;
}

[[noreturn]] void refuse_no_targets(const DataOptions& options, const DataSummary& summary) {
  const std::string remedy =
      summary.cut_examples > 0
          ? fmt::format("--seq-len {} cuts {} of them short. Raise it", options.seq_len, summary.cut_examples)
      : summary.preferences ? "A preference needs two answers that differ"
                            : "An example needs a completion, and a chat needs an assistant's turn";
  throw InputError("{} {}{}: nothing to train on in {}. {}.", options.flag, options.files[0].string(),
                   options.files.size() > 1 ? " and the other files" : "",
                   plural(summary.examples_without_target, "example"), remedy);
}

}  // namespace

ExampleDataset::ExampleDataset(Corpus& corpus) {
  const DataOptions& options = corpus.options();
  std::vector<Token> ids;
  std::vector<size_t> starts{0};
  Hasher hasher;
  const auto flush = [&] {
    ids_.append(std::as_bytes(std::span(ids)));
    starts_.append(std::as_bytes(std::span(starts)));
    ids.clear();
    starts.clear();
  };

  size_t stored = 0;
  const auto add_sample = [&](std::initializer_list<const Example*> sides) {
    const size_t start = ids.size();
    std::vector<Range> sequences;
    size_t targets = 0;
    bool cut = false;
    bool useless = false;
    for (const Example* example : sides) {
      const size_t length = std::min(example->ids.size(), options.seq_len + 1);
      sequences.push_back({ids.size(), ids.size() + length});
      const size_t own = append_marked(*example, length, ids);
      cut = cut || length < example->ids.size();
      useless = useless || own == 0;
      targets += own;
    }
    const auto ids_of = [&](Range sequence) { return std::span(ids).subspan(sequence.begin, sequence.size()); };
    summary_.cut_examples += cut ? 1 : 0;
    if (useless || (sides.size() == 2 && std::ranges::equal(ids_of(sequences[0]), ids_of(sequences[1])))) {
      ++summary_.examples_without_target;
      ids.resize(start);
      return;
    }
    const size_t positions = ids.size() - start - sides.size();
    ++summary_.samples;
    summary_.tokens += positions;
    summary_.targets += targets;
    summary_.longest_sample = std::max(summary_.longest_sample, positions);
    for (const Range sequence : sequences) {
      const size_t length = sequence.size();
      starts.push_back(stored += length);
      hasher.add(std::as_bytes(std::span(&length, 1)));
      hasher.add(std::as_bytes(ids_of(sequence)));
    }
    if (ids.size() >= 64 * kKiB) flush();
  };
  corpus.for_each_example([&](std::span<const Example> sequences) {
    if (corpus.holds_preferences()) return add_sample({&sequences[0], &sequences[1]});
    for (const Example& sequence : sequences) add_sample({&sequence});
  });
  flush();

  summary_.preferences = corpus.holds_preferences();
  if (summary_.samples == 0) refuse_no_targets(options, summary_);
  summary_.examples = true;
  summary_.stop_token = corpus.stop_token();
  if (const ChatTemplate* chats = corpus.chat_template()) {
    summary_.chat_template = chats->name();
    if (!options.chat_template.empty()) summary_.replacing_template = chats->jinja();
  }
  summary_.warnings = corpus.warnings();
  fingerprint_ = hasher.value();
}

void ExampleDataset::read(size_t index, Sample& sample) const {
  if (index >= summary_.samples) throw Error("there is no example {} among {}.", index, summary_.samples);
  sample.tokens.clear();
  sample.labels.clear();
  sample.rejected_from = 0;
  read_sequence(summary_.preferences ? 2 * index : index, sample);
  if (!summary_.preferences) return;
  sample.rejected_from = sample.tokens.size();
  read_sequence(2 * index + 1, sample);
}

void ExampleDataset::read_sequence(size_t index, Sample& sample) const {
  std::array<size_t, 2> bounds{};
  starts_.read(index * sizeof(size_t), std::as_writable_bytes(std::span(bounds)));
  const size_t start = sample.tokens.size();
  sample.tokens.resize(start + bounds[1] - bounds[0]);
  ids_.read(bounds[0] * sizeof(Token), std::as_writable_bytes(std::span(sample.tokens).subspan(start)));
  for (Token& token : std::span(sample.tokens).subspan(start + 1)) {
    const bool target = token < 0;
    if (target) token = ~token;
    sample.labels.push_back(target ? token : kNoTarget);
  }
  sample.tokens.pop_back();
}

}  // namespace stagecoach
