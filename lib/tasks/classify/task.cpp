#include "data/whole/whole_dataset.h"
#include "tasks/classify/first_head.h"
#include "tasks/classify/objective.h"
#include "tasks/classify/tally.h"
#include "tasks/table.h"

namespace stagecoach {
namespace {

/// Gives a text, or a pair of texts, one label, several labels or a number.
class ClassifyTask final : public Task {
 public:
  std::string_view name() const override { return to_string(use()); }
  bool accepts(DataKind kind) const override { return kind == DataKind::kLabelled; }
  ModelUse use() const override { return ModelUse::kClassify; }
  std::string_view method() const override { return "to classify texts"; }

  TaskRecipe recipe(const RecipeInputs& inputs) const override { return classifier_recipe(inputs); }

  std::vector<TaskOption> options() override {
    return {{{"label-kind", "auto|one|several|number",
              "What a classifier gives. several also cuts a cell at commas, semicolons and bars. Default: auto, which "
              "takes lists for several, and fractions for a number.",
              [this](Arg a) {
                kind_word_ = a.word();
                kind_ = std::array<std::optional<LabelKind>, 4>{std::nullopt, LabelKind::kOne, LabelKind::kSeveral,
                                                                LabelKind::kNumber}[a.choice()];
              }},
             [this] { return kind_word_; },
             "data that has a column of labels"}};
  }

  std::unique_ptr<Dataset> open(const DataOptions& options, const Threads& threads) override {
    DataOptions own = options;
    own.labels.kind = kind_;
    return open_whole_texts(own, TextShape::kLabelled, threads);
  }

  size_t held_bytes(size_t /*sequences*/, size_t steps) const override { return steps * (2 * sizeof(Metric) + 16); }

  void prepare(const Preparation& run) override {
    if (!run.needs_head) return;
    start_head(run, run.training.profile.label_kind,
               [&](const Batch& batch) { return share_answers(run.world, run.training, batch); });
  }

  const Objective& objective(World& world, const SharedData& data, const Batch& batch) override {
    return objective_.emplace(data.profile.label_kind, data.profile.labels, share_answers(world, data, batch));
  }

  Metrics metrics(World& /*world*/) override {
    if (!tally_ || !objective_) return {};
    for (size_t sample = 0; sample < objective_->answers().size(); ++sample) {
      tally_->add(objective_->answers()[sample], objective_->row(sample));
    }
    return {};
  }

  void begin_pass(const SharedData& data) override {
    if (data.dataset) tally_.emplace(data.dataset->summary());
  }

  PassScores end_pass(const Workspace& /*workspace*/) override {
    PassScores scores = tally_ ? tally_->scores() : PassScores();
    tally_.reset();
    return scores;
  }

 private:
  std::string kind_word_ = "auto";
  std::optional<LabelKind> kind_;
  std::optional<LabelObjective> objective_;
  /// On rank 0, during a pass.
  std::optional<LabelTally> tally_;
};

}  // namespace

std::unique_ptr<Task> make_classify_task() { return std::make_unique<ClassifyTask>(); }

}  // namespace stagecoach
