#include "data/whole/whole_dataset.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/machine.h"
#include "base/strings.h"
#include "base/units.h"

namespace stagecoach {
namespace {

/// On disk a sample is a count of sequences, a heading and the ids of each, and its labels, each after its length.
struct SequenceHeading {
  std::uint64_t key = 0;
  std::uint32_t length = 0;
  std::uint32_t unpooled = 0;
};

struct EncodedText {
  WholeText whole;
  /// The same for the same ids, whatever prompt they have.
  std::uint64_t key = 0;
};

template <typename Item>
void pack_items(std::string& packed, std::span<const Item> items) {
  packed.append(reinterpret_cast<const char*>(items.data()), items.size_bytes());
}

template <typename Item>
void pack_item(std::string& packed, const Item& item) {
  pack_items(packed, std::span(&item, 1));
}

template <typename Item>
void unpack_items(std::string_view& packed, std::span<Item> items) {
  packed.remove_prefix(packed.copy(reinterpret_cast<char*>(items.data()), items.size_bytes()));
}

template <typename Item>
Item unpack_item(std::string_view& packed) {
  Item item{};
  unpack_items(packed, std::span(&item, 1));
  return item;
}

std::vector<EncodedText> encode_texts(const WholeTextEncoder& encoder, const std::vector<std::string>& texts,
                                      TextShape shape) {
  const auto key_of = [](const WholeText& whole) { return hash_bytes(std::as_bytes(std::span(whole.ids))); };
  if (shape == TextShape::kLabelled) {
    const WholeText whole = encoder.encode_texts(texts);
    return {{whole, key_of(whole)}};
  }
  std::vector<EncodedText> encoded;
  for (const std::string& text : texts) {
    const std::string prompt = encoded.empty() ? encoder.rules().query_prompt() : encoder.rules().document_prompt();
    const WholeText whole = encoder.encode(text, prompt);
    encoded.push_back({whole, key_of(prompt.empty() ? whole : encoder.encode(text))});
  }
  return encoded;
}

class WholeTextDataset final : public Dataset {
 public:
  WholeTextDataset(const DataOptions& options, TextShape shape, const Threads& threads);

  const DataSummary& summary() const override { return summary_; }
  void read(size_t index, Sample& sample) const override;
  PromptKey prompt_key(size_t index) const override { return {sample_at(index).keys.front(), 0}; }
  std::vector<size_t> labels_at(size_t index) const override {
    if (summary_.use != ModelUse::kClassify || coder_.scheme().kind == LabelKind::kNumber) return {};
    const std::vector<double> answer = sample_at(index).answer;
    return {answer.begin(), answer.end()};
  }
  std::uint64_t fingerprint() const override { return hasher_.value(); }

 private:
  Sample sample_at(size_t index) const {
    Sample sample;
    read(index, sample);
    return sample;
  }
  void store(std::span<const EncodedText> texts, const std::vector<std::string>& labels, std::string& packed);
  void settle_labels(const LabelSurvey& survey, const DataOptions& options, DataWarnings& warnings);

  File samples_ = File::temporary();
  /// Where each sample starts, and where the last ends.
  File starts_ = File::temporary();
  LabelCoder coder_;
  DataSummary summary_;
  Hasher hasher_;
};

WholeTextDataset::WholeTextDataset(const DataOptions& options, TextShape shape, const Threads& threads) {
  const size_t round_bytes = 256 * kKiB * threads.count();
  const WholeTextEncoder encoder = whole_text_encoder(options);
  summary_.unlabelled = options.reading.unlabelled;
  const bool has_labels = shape == TextShape::kLabelled && !summary_.unlabelled;
  LabelSurvey survey(options.labels);
  DataWarnings warnings(options.file_warnings);
  const std::vector<DataSource> sources = options.all_sources();
  std::vector<size_t> starts{0};
  for (const fs::path& path : options.files) {
    TextRecordReader reader(path, options.reading, shape, warnings);
    if (reader.has_scores()) survey.expect_scores();
    for (std::vector<TextRecord> records; !(records = reader.read_some(round_bytes)).empty();) {
      std::vector<std::vector<EncodedText>> encoded(records.size());
      threads.for_each(records.size(), [&](size_t index, size_t) {
        at_place(records[index].place, [&] { encoded[index] = encode_texts(encoder, records[index].texts, shape); });
      });
      std::string packed;
      const size_t before = samples_.size();
      for (size_t index = 0; index < records.size(); ++index) {
        store(encoded[index],
              has_labels ? survey.add(records[index].label, records[index].place) : std::vector<std::string>(), packed);
        starts.push_back(before + packed.size());
      }
      samples_.append(packed);
      hasher_.add(std::as_bytes(std::span(packed)));
      starts_.append(std::as_bytes(std::span(starts)));
      starts.clear();
    }
    if (const DataSource& source = sources[summary_.sources.size()]; &path == &options.files_of(source).back()) {
      summary_.add_source(source.name, summary_.samples);
    }
    if (&path == &options.files.front()) {
      summary_.framing = {.columns = reader.roles(), .prompt_format = reader.prompt_format()};
    }
  }
  if (options.scores_sources) summary_.score_sources();
  summary_.examples = true;
  summary_.use = shape == TextShape::kLabelled ? ModelUse::kClassify : ModelUse::kEmbed;
  if (has_labels) settle_labels(survey, options, warnings);
  if (summary_.cut_examples > 0) {
    warnings.add(options.flag + ": " + cut_warning(summary_.cut_examples, options.seq_len));
  }
  summary_.warnings = warnings.lines();
}

void WholeTextDataset::store(std::span<const EncodedText> texts, const std::vector<std::string>& labels,
                             std::string& packed) {
  size_t tokens = 0;
  pack_item(packed, texts.size());
  for (const auto& [whole, key] : texts) {
    pack_item(packed, SequenceHeading{key, static_cast<std::uint32_t>(whole.ids.size()),
                                      static_cast<std::uint32_t>(whole.unpooled)});
    pack_items(packed, std::span(whole.ids));
    tokens += whole.ids.size();
    summary_.targets += whole.ids.size() - whole.unpooled;
    summary_.cut_examples += whole.cut ? 1 : 0;
  }
  for (const std::string& label : labels) {
    pack_item(packed, label.size());
    packed += label;
  }
  ++summary_.samples;
  summary_.tokens += tokens;
  summary_.longest_sample = std::max(summary_.longest_sample, tokens);
  summary_.sequences_per_sample = std::max(summary_.sequences_per_sample, texts.size());
}

void WholeTextDataset::settle_labels(const LabelSurvey& survey, const DataOptions& options, DataWarnings& warnings) {
  constexpr size_t kMostNamed = 10;
  coder_ = at_place(options.flag, [&] { return survey.settle(); });
  if (const auto doubt = survey.doubt_about(coder_)) warnings.add(options.flag + ": " + *doubt);
  summary_.framing.labels = coder_.scheme().names;
  summary_.framing.label_kind = coder_.scheme().kind;
  summary_.unseen_labels = coder_.unseen();
  std::vector<std::string> named;
  for (const auto& [label, count] : coder_.unseen()) {
    if (named.size() < kMostNamed) named.push_back(fmt::format("{:.60} ({})", to_json(label), plural(count, "record")));
  }
  if (named.empty()) return;
  warnings.add(fmt::format("{} has {} that the model never learnt, which it cannot get right: {}{}.", options.flag,
                           plural(coder_.unseen().size(), "label"), join(named, ", "),
                           coder_.unseen().size() > named.size() ? " and more" : ""));
}

void WholeTextDataset::read(size_t index, Sample& sample) const {
  if (index >= summary_.samples) throw Error("there is no example {} among {}.", index, summary_.samples);
  Range bytes;
  starts_.read(index * sizeof(size_t), std::as_writable_bytes(std::span(&bytes, 1)));
  std::string stored(bytes.size(), '\0');
  samples_.read(bytes.begin, std::as_writable_bytes(std::span(stored)));
  std::string_view packed = stored;
  sample.clear();
  const auto count = unpack_item<size_t>(packed);
  for (size_t sequence = 0; sequence < summary_.sequences_per_sample; ++sequence) {
    const size_t start = sample.tokens.size();
    const SequenceHeading heading = sequence < count ? unpack_item<SequenceHeading>(packed) : SequenceHeading();
    if (sequence > 0) sample.cuts.push_back(start);
    sample.keys.push_back(heading.key);
    sample.tokens.resize(start + heading.length);
    unpack_items(packed, std::span(sample.tokens).subspan(start));
    sample.labels.resize(start + heading.unpooled, kNoTarget);
    sample.labels.resize(start + heading.length, 0);
  }
  std::vector<std::string> labels;
  while (!packed.empty()) unpack_items(packed, std::span<char>(labels.emplace_back(unpack_item<size_t>(packed), '\0')));
  if (summary_.use == ModelUse::kClassify && !summary_.unlabelled) sample.answer = coder_.encode(labels);
}

}  // namespace

std::unique_ptr<Dataset> open_whole_texts(const DataOptions& options, TextShape shape, const Threads& threads) {
  if (options.files.empty()) throw InputError("{} needs at least one file.", options.flag);
  auto dataset = std::make_unique<WholeTextDataset>(options, shape, threads);
  trim_heap();
  return dataset;
}

WholeTextEncoder whole_text_encoder(const DataOptions& options) {
  return {options.model_folder, options.vocab_size, options.text_rules,
          options.seq_len > 0 ? options.seq_len : options.text_rules.longest};
}

std::string cut_warning(size_t texts, size_t longest) {
  return fmt::format("{} over {} tokens {} cut to that length.", plural(texts, "text"), longest,
                     texts == 1 ? "is" : "are");
}

}  // namespace stagecoach
