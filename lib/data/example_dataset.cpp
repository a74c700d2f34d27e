#include "data/example_dataset.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/hash.h"
#include "base/units.h"
#include "data/prefix_tree.h"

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

/// Of the ids before a record's last answer. A chat's first question is often a greeting that many share.
std::uint64_t prompt_hash(const Example& last) {
  const size_t length = last.targets.empty() || last.is_window ? last.ids.size() : last.targets.back().begin;
  return hash_bytes(std::as_bytes(std::span(last.ids).first(length)));
}

/// Cuts `common` to the positions that a stored sequence also starts with, and that predict no target in it.
void keep_common_start(std::optional<std::vector<Token>>& common, std::span<const Token> stored) {
  const auto first_target = std::ranges::find_if(stored, [](Token id) { return id < 0; });
  if (!common) common.emplace(stored.begin(), stored.end());
  common->resize(common_length(*common, {stored.begin(), first_target - 1}));
}

std::string files_named(const DataOptions& options) {
  return fmt::format("{} {}{}", options.flag, options.files[0].string(),
                     options.files.size() > 1 ? " and the other files" : "");
}

/// Leaving out many would change what is learnt, since the long ones are seldom like the rest.
void require_enough_examples(const DataOptions& options, const DataSummary& summary, size_t longest) {
  const size_t all = summary.samples + summary.long_examples + summary.examples_without_target;
  if (summary.long_examples > std::max<size_t>(all / 10, summary.samples > 0 ? 1 : 0)) {
    const bool fits = longest <= options.most_positions;
    throw InputError(
        "{}: {} of {} do not fit {} {} tokens, and a part of one is never learnt. {}.", files_named(options),
        format_count(summary.long_examples), plural(all, "example"),
        options.seq_len < options.most_positions ? "--seq-len's" : "the model's", options.seq_len,
        fits ? fmt::format("Leave --seq-len out, or give --seq-len {}", longest)
             : fmt::format("The longest has {}: shorten them, or choose a model with more positions", longest));
  }
  if (summary.samples > 0) return;
  throw InputError("{}: nothing to train on in {}. {}.", files_named(options), plural(all, "example"),
                   summary.preferences ? "A preference needs two answers that differ"
                                       : "An example needs a completion, and a chat needs an assistant's turn");
}

}  // namespace

ExampleDataset::ExampleDataset(Corpus& corpus) : dialect_(corpus.options().reading.dialect) {
  const DataOptions& options = corpus.options();
  std::vector<Token> ids;
  std::vector<size_t> starts{0};
  std::vector<std::uint64_t> prompts;
  Hasher hasher;
  const auto flush = [&] {
    ids_.append(std::as_bytes(std::span(ids)));
    starts_.append(std::as_bytes(std::span(starts)));
    prompts_.append(std::as_bytes(std::span(prompts)));
    ids.clear();
    starts.clear();
    prompts.clear();
  };

  size_t stored = 0;
  std::vector<bool> learnt(options.vocab_size);
  size_t longest = 0;
  std::optional<std::vector<Token>> common;
  const auto add_sample = [&](std::initializer_list<const Example*> sides, std::uint64_t prompt) {
    const size_t start = ids.size();
    std::vector<Range> sequences;
    size_t targets = 0;
    bool cut = false;
    bool useless = false;
    bool too_long = false;
    for (const Example* example : sides) {
      const size_t length = dialect_->kept_ids(*example, options.seq_len + 1);
      const bool loses_target = !example->targets.empty() && length < example->targets.back().end;
      if (loses_target) longest = std::max(longest, example->targets.back().end - 1);
      too_long = too_long || (loses_target && length == 0);
      sequences.push_back({ids.size(), ids.size() + length});
      const size_t own = append_marked(*example, length, ids);
      cut = cut || loses_target;
      useless = useless || own == 0;
      targets += own;
    }
    const auto ids_of = [&](Range sequence) { return std::span(ids).subspan(sequence.begin, sequence.size()); };

    if (useless || (sides.size() == 2 && std::ranges::equal(ids_of(sequences[0]), ids_of(sequences[1])))) {
      ++(too_long ? summary_.long_examples : summary_.examples_without_target);
      ids.resize(start);
      return;
    }
    const size_t positions = ids.size() - start - sides.size();
    ++summary_.samples;
    summary_.cut_examples += cut ? 1 : 0;
    prompts.push_back(prompt);
    summary_.tokens += positions;
    summary_.targets += targets;
    summary_.longest_sample = std::max(summary_.longest_sample, positions);
    for (const Range sequence : sequences) {
      const size_t length = sequence.size();
      starts.push_back(stored += length);
      hasher.add(std::as_bytes(std::span(&length, 1)));
      hasher.add(std::as_bytes(ids_of(sequence)));
      keep_common_start(common, ids_of(sequence));
    }
    for (const Token id : std::span(ids).subspan(start)) {
      const Token target = ~id;
      if (target >= 0) learnt[static_cast<size_t>(target)] = true;
    }
    if (ids.size() >= 64 * kKiB) flush();
  };
  const auto add_record = [&](std::span<const Example> sequences) {
    if (corpus.holds_preferences()) return add_sample({&sequences[0], &sequences[1]}, prompt_hash(sequences[0]));
    for (const Example& sequence : sequences) add_sample({&sequence}, prompt_hash(sequences.back()));
  };
  for (const DataSource& source : options.all_sources()) {
    corpus.for_each_example(options.files_of(source), add_record);
    summary_.add_source(source.name, summary_.samples);
  }
  flush();
  if (options.scores_sources) summary_.score_sources();

  summary_.preferences = corpus.holds_preferences();
  summary_.sequences_per_sample = summary_.preferences ? 2 : 1;
  require_enough_examples(options, summary_, longest);
  summary_.examples = true;
  summary_.common_tokens = common ? common->size() : 0;
  summary_.stop_token = corpus.stop_token();
  summary_.answers = corpus.answer_kind();
  summary_.framing = corpus.framing(learnt);
  if (const ChatTemplate* chats = corpus.chat_template()) {
    summary_.chat_template = chats->name();
    if (!options.chat_template.empty()) summary_.replacing_template = chats->jinja();
  }
  summary_.warnings = corpus.warnings();
  if (summary_.long_examples > 0) {
    summary_.warnings.push_back(fmt::format("{}: {} over {} tokens {} left out. The longest has {}.",
                                            files_named(options), plural(summary_.long_examples, "example"),
                                            options.seq_len, summary_.long_examples == 1 ? "is" : "are", longest));
  }
  fingerprint_ = hasher.value();
}

void ExampleDataset::read(size_t index, Sample& sample) const {
  if (index >= summary_.samples) throw Error("there is no example {} among {}.", index, summary_.samples);
  sample.clear();
  read_sequence(summary_.preferences ? 2 * index : index, sample);
  if (!summary_.preferences) return;
  sample.cuts = {sample.tokens.size()};
  read_sequence(2 * index + 1, sample);
}

PromptKey ExampleDataset::prompt_key(size_t index) const {
  std::uint64_t hash = 0;
  prompts_.read(index * sizeof(hash), std::as_writable_bytes(std::span(&hash, 1)));
  return dialect_->prompt_key(hash, [&] {
    Sample sample;
    read(index, sample);
    return sample;
  });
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
