// A teacher that classifies. It gives its logits for each text, which it reads with its own tokenizer.

#include "base/hash.h"
#include "data/whole/whole_dataset.h"
#include "runtime/prediction.h"
#include "runtime/sequence_reader.h"
#include "tasks/classify/first_head.h"
#include "tasks/distill/teacher.h"

namespace stagecoach {
namespace {

/// The student's texts, with the teacher's labels for the student to take over.
class TaughtTexts final : public Dataset {
 public:
  TaughtTexts(std::unique_ptr<Dataset> own, size_t number, const Dataset& teachers, const Framing& remembered,
              const LabelScheme& labels)
      : own_(std::move(own)), number_(number), summary_(own_->summary()) {
    const std::array hashes{own_->fingerprint(), teachers.fingerprint()};
    fingerprint_ = hash_bytes(std::as_bytes(std::span(hashes)));
    summary_.framing.labels = labels.names;
    summary_.framing.label_kind = labels.kind;
    // The teacher's test files then serve the student too.
    if (const auto column = remembered.columns.find("label"); column != remembered.columns.end()) {
      summary_.framing.columns.insert(*column);
    }
  }

  const DataSummary& summary() const override { return summary_; }
  PromptKey prompt_key(size_t index) const override { return own_->prompt_key(index); }
  std::uint64_t fingerprint() const override { return fingerprint_; }

  void read(size_t index, Sample& sample) const override {
    own_->read(index, sample);
    sample.origin = {number_, index};
  }

 private:
  std::unique_ptr<Dataset> own_;
  size_t number_;
  DataSummary summary_;
  std::uint64_t fingerprint_ = 0;
};

class LabelTeacher final : public LoadedTeacher {
 public:
  LabelTeacher(const Prelude& run, const ModelSource& source, const RankResources& mine, size_t longest,
               size_t held_bytes)
      : ranks_(run.world.size()),
        model_(source, {mine.threads, run.survey.engines, run.base_bits, mine.budget_bytes}, 0),
        reader_(model_, longest, held_bytes) {}

  Mesh mesh() const override { return {ranks_, ranks_}; }

  std::vector<std::vector<float>> judge(std::span<const Sample> samples) override {
    std::vector<SequenceReader::Text> texts;
    for (const Sample& sample : samples) texts.push_back({sample.tokens});
    const Tensor logits = reader_.read(texts);
    if (!std::ranges::all_of(logits.floats(), [](float logit) { return std::isfinite(logit); })) {
      throw InputError("the output of --teacher is not a number, so its weights are damaged.");
    }
    std::vector<std::vector<float>> words;
    for (size_t row = 0; row < texts.size(); ++row) {
      words.emplace_back(logits.matrix().row(row), logits.matrix().row(row + 1));
    }
    return words;
  }

 private:
  size_t ranks_;
  HostedModel model_;
  SequenceReader reader_;
};

double softplus_of(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }

/// KL(teacher || student) over the labels, or its mean over the yes and no of each if a text may have several. For a
/// number it is the squared difference.
class LogitObjective final : public SequenceObjective {
 public:
  LogitObjective(LabelKind kind, std::vector<float> logits) : kind_(kind), logits_(std::move(logits)) {}

  size_t terms(size_t sequences, size_t /*targets*/) const override { return sequences; }

  double survey(const Workspace& workspace, ConstMatrix rows) const override {
    size_t same = 0;
    for (size_t row = 0; row < rows.rows; ++row) {
      const std::span<const float> ours(rows.row(row), rows.cols);
      same += Prediction::of(kind_, ours).labels == Prediction::of(kind_, theirs(row, rows.cols)).labels ? 1 : 0;
    }
    if (kind_ != LabelKind::kNumber) agreement_ = ratio(same, rows.rows);
    std::vector<float> scratch(rows.data, rows.row(rows.rows));
    return differentiate(workspace, {0, rows.rows}, {scratch.data(), rows.rows, rows.cols}, 0);
  }

  double differentiate(const Workspace& /*workspace*/, Range sequences, Matrix rows, double scale) const override {
    double sum = 0;
    for (size_t row = 0; row < rows.rows; ++row) {
      sum += term_of(theirs(sequences.begin + row, rows.cols), {rows.row(row), rows.cols}, scale);
    }
    return sum;
  }

  /// The share of texts to which both gave the same labels, once it has surveyed them.
  std::optional<double> agreement() const { return agreement_; }

 private:
  std::span<const float> theirs(size_t text, size_t outputs) const {
    return std::span(logits_).subspan(text * outputs, outputs);
  }

  /// Returns the term, and replaces `ours` by `scale` times its gradient.
  double term_of(std::span<const float> theirs, std::span<float> ours, double scale) const {
    const double their_sum = log_sum_exp(theirs);
    const double our_sum = log_sum_exp(ours);
    double term = 0;
    for (size_t label = 0; label < ours.size(); ++label) {
      const double t = theirs[label];
      const double s = ours[label];
      double slope = 2 * (s - t);
      if (kind_ == LabelKind::kNumber) {
        term += (s - t) * (s - t);
      } else if (kind_ == LabelKind::kOne) {
        term += std::exp(t - their_sum) * (t - their_sum - s + our_sum);
        slope = std::exp(s - our_sum) - std::exp(t - their_sum);
      } else {
        term += ratio(sigmoid_of(t) * (t - s) + softplus_of(s) - softplus_of(t), ours.size());
        slope = ratio(sigmoid_of(s) - sigmoid_of(t), ours.size());
      }
      ours[label] = static_cast<float>(scale * slope);
    }
    return term;
  }

  LabelKind kind_;
  std::vector<float> logits_;
  mutable std::optional<double> agreement_;
};

class LabelTeaching final : public Teaching {
 public:
  explicit LabelTeaching(const ModelSource& teacher)
      : teacher_(teacher),
        kind_(teacher.labels.kind.value_or(teacher.labels.is_score() ? LabelKind::kNumber : LabelKind::kOne)) {}

  std::unique_ptr<Dataset> open(const DataOptions& options, const Threads& threads) override {
    DataOptions theirs = with_model(options, teacher_, options.reading.remembered);
    theirs.seq_len = std::min(teacher_.text_rules.longest, teacher_.usual_positions());
    const Dataset& texts = *texts_.emplace_back(open_whole_texts(theirs, TextShape::kLabelled, threads));
    return std::make_unique<TaughtTexts>(open_whole_texts(options, TextShape::kLabelled, threads), texts_.size() - 1,
                                         texts, teacher_.framing, LabelScheme{kind_, teacher_.labels.names});
  }

  std::string describe_loss() const override { return "over its outputs; the data's own labels are not used"; }

  Sample for_teacher(Sample sample) const override {
    const auto [number, index] = sample.origin;
    texts_[number]->read(index, sample);
    return sample;
  }

  size_t words_for(const Sample& /*sample*/) const override { return teacher_.labels.names.size(); }

  std::unique_ptr<LoadedTeacher> load(const Prelude& run, size_t longest, size_t held_bytes) const override {
    return std::make_unique<LabelTeacher>(run, teacher_, run.survey.ranks[run.world.rank()], longest, held_bytes);
  }

  const Objective& objective(World& /*world*/, const Batch& /*batch*/,
                             FunctionRef<std::vector<float>()> read_words) override {
    return objective_.emplace(kind_, read_words());
  }

  Metrics metrics() const override {
    const std::optional<double> agreement = objective_ ? objective_->agreement() : std::nullopt;
    return agreement ? Metrics{{"teacher_agreement", *agreement}} : Metrics();
  }

  void start_head(const Preparation& run, FunctionRef<std::vector<float>(const Batch&)> words_of) const override {
    stagecoach::start_head(run, kind_, [&](const Batch& batch) {
      const std::vector<float> words = words_of(batch);
      Answers answers;
      for (size_t text = 0; text < batch.samples(); ++text) {
        const auto logits = std::span(words).subspan(text * words_for({}), words_for({}));
        const std::vector<size_t> labels = Prediction::of(kind_, logits).labels;
        kind_ == LabelKind::kNumber ? answers.emplace_back(1, logits.front())
                                    : answers.emplace_back(labels.begin(), labels.end());
      }
      return answers;
    });
  }

 private:
  const ModelSource& teacher_;
  LabelKind kind_;
  /// Each file that was opened, in the teacher's tokens.
  std::vector<std::unique_ptr<Dataset>> texts_;
  std::optional<LogitObjective> objective_;
};

}  // namespace

std::unique_ptr<Teaching> teach_labels(const ModelSource& teacher, const TaskSetup& setup) {
  setup.data.reading.unlabelled = true;
  // The texts are read as the teacher was trained to get them.
  setup.data.reading.remembered = teacher.framing;
  return std::make_unique<LabelTeaching>(teacher);
}

}  // namespace stagecoach
