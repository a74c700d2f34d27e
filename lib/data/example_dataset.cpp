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

  corpus.for_each_example([&](const Example& example) {
    const size_t length = std::min(example.ids.size(), options.seq_len + 1);
    if (length < example.ids.size()) ++summary_.cut_examples;
    const size_t start = ids.size();
    const size_t targets = append_marked(example, length, ids);
    if (targets == 0) {
      ++summary_.examples_without_target;
      ids.resize(start);
      return;
    }
    ++summary_.samples;
    summary_.tokens += length - 1;
    summary_.targets += targets;
    summary_.longest_sample = std::max(summary_.longest_sample, length - 1);
    starts.push_back(summary_.tokens + summary_.samples);
    hasher.add(std::as_bytes(std::span(&length, 1)));
    hasher.add(std::as_bytes(std::span(ids).subspan(start)));
    if (ids.size() >= 64 * kKiB) flush();
  });
  flush();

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
  std::array<size_t, 2> bounds{};
  starts_.read(index * sizeof(size_t), std::as_writable_bytes(std::span(bounds)));
  sample.tokens.resize(bounds[1] - bounds[0]);
  ids_.read(bounds[0] * sizeof(Token), std::as_writable_bytes(std::span(sample.tokens)));
  sample.labels.resize(sample.tokens.size() - 1);
  for (size_t i = 1; i < sample.tokens.size(); ++i) {
    const bool target = sample.tokens[i] < 0;
    if (target) sample.tokens[i] = ~sample.tokens[i];
    sample.labels[i - 1] = target ? sample.tokens[i] : kNoTarget;
  }
  sample.tokens.pop_back();
}

}  // namespace stagecoach
