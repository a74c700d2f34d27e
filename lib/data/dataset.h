#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/file.h"
#include "base/threads.h"
#include "data/answer_kind.h"
#include "data/data_files.h"
#include "data/reading.h"
#include "data/whole/labels.h"

namespace stagecoach {

struct DataOptions {
  std::vector<fs::path> files{};
  fs::path model_folder{};  ///< empty for a preset
  size_t vocab_size = 0;
  size_t seq_len = 0;  ///< 0 until the task's default is filled in

  std::string chat_template{};   ///< empty: the model's own
  bool keep_short_tail = false;  ///< plain text ends with a window shorter than `seq_len`, so that every token counts
  std::string flag = "--data";   ///< names the files in errors

  Reading reading{};
  /// The most that `seq_len` could be.
  size_t most_positions = SIZE_MAX;

  /// As `--task` gives it.
  std::optional<ModelUse> use{};
  /// What the model's own head is for, and whether it could have one that writes text.
  ModelUse model_use = ModelUse::kGenerate;
  bool encoder = false;
  // For whole texts.
  TextRules text_rules{};
  LabelRules labels{};

  /// Both are empty until `find_files` has run.
  std::vector<DataSource> sources{};
  std::vector<std::string> file_warnings{};
  /// The loss is to be given for each source too.
  bool scores_sources = false;

  /// Replaces any folders and patterns among `files` by what they hold, unless it has done so before.
  void find_files(WantedSplit wanted);
  /// Before `find_files`, all the files are one source.
  std::vector<DataSource> all_sources() const {
    return sources.empty() ? std::vector{DataSource{"", {0, files.size()}}} : sources;
  }
  std::span<const fs::path> files_of(const DataSource& source) const {
    return std::span(files).subspan(source.files.begin, source.files.size());
  }
};

/// The length of a window of plain text, unless `--seq-len` gives one.
inline constexpr size_t kUsualWindow = 256;

inline constexpr Token kNoTarget = -1;

/// One sequence, or a few end to end. Position i reads `tokens[i]` and predicts `labels[i]`, unless that is
/// `kNoTarget`.
struct Sample {
  std::vector<Token> tokens;
  std::vector<Token> labels;
  /// Where each further sequence starts, such as a preference's rejected one.
  std::vector<size_t> cuts{};
  /// Only of whole texts: a hash of each sequence's text, and what `LabelCoder` makes of a classifier's label.
  std::vector<std::uint64_t> keys{};
  std::vector<double> answer{};
  /// Where a task keeps more of its record: which of the datasets that it opened has that, and at what index.
  std::array<size_t, 2> origin{};

  Range sequence(size_t index) const {
    return {index == 0 ? 0 : cuts[index - 1], index < cuts.size() ? cuts[index] : tokens.size()};
  }
  size_t targets() const { return labels.size() - static_cast<size_t>(std::ranges::count(labels, kNoTarget)); }
  /// Keeps the vectors' memory.
  void clear() {
    tokens.clear();
    labels.clear();
    cuts.clear();
    keys.clear();
    answer.clear();
  }
};

/// What the samples are: windows of plain text, prompts with completions or chats, pairs of a chosen and a rejected
/// answer, texts with labels, or queries with the texts that answer them.
enum class DataKind : std::uint8_t { kText, kExamples, kPreferences, kLabelled, kMatched };

constexpr std::string_view to_string(DataKind kind) {
  return std::array{"text", "examples", "preferences", "labelled texts",
                    "queries with answers"}[static_cast<size_t>(kind)];
}

/// The samples of one `DataSource`.
struct SourceSamples {
  std::string name;
  Range samples;
  /// How many an epoch takes from it, if the sources have weights. `samples` is then of the data before mixing.
  size_t drawn = 0;
};

/// With more sources than this, only their joint loss is given.
inline constexpr size_t kMostScoredSources = 16;

/// For samples that are prompts: how many answers a step draws for each, and how long those may be.
struct DrawnAnswers {
  size_t count = 0;
  size_t most_tokens = 0;
};

struct DataSummary {
  size_t samples = 0;
  size_t tokens = 0;  ///< positions, over all samples
  size_t targets = 0;
  size_t longest_sample = 0;
  bool examples = false;               ///< prompts with completions, or chats; otherwise windows of plain text
  size_t cut_examples = 0;             ///< chats or whole texts over `seq_len`, which lost their ends
  size_t long_examples = 0;            ///< over `seq_len`, and so not samples
  size_t examples_without_target = 0;  ///< these are not samples
  std::optional<Token> stop_token;     ///< what examples or chats are trained to end with, if that is one token
  std::string chat_template;           ///< the name of the one that chats were written with; empty if there are none
  std::string replacing_template{};    ///< its Jinja, unless it is the model's own
  std::vector<std::string> warnings{};
  bool preferences = false;  ///< each sample is then a pair of examples
  AnswerKind answers = AnswerKind::kFreeText;
  /// What a model that learns this data is to remember, but for its task.
  Framing framing{};
  /// How many positions all the examples start with, before any of their targets.
  size_t common_tokens = 0;
  size_t sequences_per_sample = 1;
  DrawnAnswers drawn{};
  /// For any other than generating, the samples are whole texts, and count as `examples`.
  ModelUse use = ModelUse::kGenerate;
  /// A classifier's samples have no `answer`.
  bool unlabelled = false;
  /// As `LabelCoder::unseen`.
  std::vector<std::pair<std::string, size_t>> unseen_labels{};
  std::vector<SourceSamples> sources{};
  /// A pass over the data gives each source's loss, and so no batch spans two.
  bool scores_sources = false;

  /// Makes the samples after the last source's, up to `end`, those of another.
  void add_source(const std::string& name, size_t end) {
    sources.push_back({name, {sources.empty() ? 0 : sources.back().samples.end, end}});
  }
  void score_sources() { scores_sources = sources.size() > 1 && sources.size() <= kMostScoredSources; }
  const SourceSamples& source_of(size_t sample) const {
    return *std::ranges::find_if(sources, [&](const SourceSamples& one) { return sample < one.samples.end; });
  }
};

/// The names of a classifier's labels, by their indices in `LabelCoder`.
std::vector<std::string> label_names(const DataSummary& summary, const std::vector<size_t>& labels);

/// What one of its samples is called.
inline std::string_view sample_kind(const DataSummary& summary) {
  if (summary.drawn.count > 0) return "prompt";
  return summary.sequences_per_sample > 1 ? "pair" : summary.examples ? "example" : "sequence";
}

/// What a step's sizes need to know of the data.
struct DataProfile {
  /// The longest and the mean sample.
  size_t longest = 0;
  size_t typical = 0;
  double target_share = 1;
  AnswerKind answers = AnswerKind::kFreeText;
  /// The examples in each sample, which is 0 for plain text, and how many tokens all of them start with.
  size_t examples = 0;
  size_t common_tokens = 0;

  bool whole_texts = false;
  /// A classifier's.
  LabelKind label_kind = LabelKind::kOne;
  size_t labels = 0;
  /// The samples are prompts, and the sizes above are the most that their groups of answers can have.
  bool drawn = false;

  static DataProfile of_text(size_t seq_len) { return {seq_len, seq_len}; }
  static DataProfile of(const DataSummary& summary, size_t seq_len);
};

/// Some of so many ids.
using IdChoice = std::vector<Range> (*)(size_t ids);

/// Two hashes that tell a sample's prompt from others.
using PromptKey = std::array<std::uint64_t, 2>;

/// Samples on disk, read as they are needed.
class Dataset {
 public:
  virtual ~Dataset() = default;

  virtual const DataSummary& summary() const = 0;
  /// Reuses the vectors of `sample`.
  virtual void read(size_t index, Sample& sample) const = 0;
  /// Samples that share it must not be on both sides of a split. Only examples have one.
  virtual PromptKey prompt_key(size_t /*index*/) const { return {}; }
  /// A classifier's, unless it gives a number. A split takes the same share of each.
  virtual std::vector<size_t> labels_at(size_t /*index*/) const { return {}; }
  /// A hash of all the tokens and targets, whatever files and formats they came from.
  virtual std::uint64_t fingerprint() const = 0;
  /// The same, but for plain text only of the chosen ids.
  virtual std::uint64_t partial_fingerprint(IdChoice /*choice*/) const { return fingerprint(); }
};

/// Tokenizes and checks all the files: whatever is wrong with them is an `InputError` here, not in a later read.
std::unique_ptr<Dataset> open_dataset(const DataOptions& options, const Threads& threads);

/// By the first record of the first file that holds examples. Text if none does.
DataKind kind_of(const std::vector<fs::path>& files, const Reading& reading = {});
/// The same, but whole texts if the options, the model or the columns call for those.
DataKind kind_of(const DataOptions& options);

}  // namespace stagecoach
