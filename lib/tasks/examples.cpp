#include "tasks/table.h"

#include <algorithm>
#include <array>
#include <optional>

#include "comm/collectives.h"

namespace stagecoach {
namespace {

/// Cross-entropy without a gradient, which also counts the sequences whose every target is the likeliest token. Those
/// are the ones that greedy decoding would get exactly right.
class CountingObjective final : public NextTokenObjective {
 public:
  explicit CountingObjective(size_t sequences) : wrong_(sequences) {}

  double loss(const Targets& targets, std::span<const float> log_probs) const override {
    for (size_t target = 0; target < targets.owners.size(); ++target) {
      if (targets.likeliest[target] == 0) wrong_[static_cast<size_t>(targets.owners[target])] = 1;
    }
    return NextTokenObjective::loss(targets, log_probs);
  }

  /// After a pass, on every rank.
  double share_right(World& world) const {
    std::array wrong{static_cast<double>(std::ranges::count(wrong_, 1))};
    std::array<double, 1> scratch{};
    sum_over_ranks(world, wrong, scratch, {"the count of right answers"});
    return ratio(static_cast<double>(wrong_.size()) - wrong[0], wrong_.size());
  }

 private:
  /// For each sequence of the batch. Its targets may lie in several microbatches, all of one replica.
  mutable std::vector<std::uint8_t> wrong_;
};

/// Supervised fine-tuning: predicts a prompt's completion, or the assistant's turns of a chat.
class ExampleTask final : public Task {
 public:
  std::string_view name() const override { return "examples"; }
  bool accepts(DataKind kind) const override { return kind == DataKind::kExamples; }

  std::string advice(const DataSummary& data) const override {
    if (data.answers != AnswerKind::kLabels) return "";
    return "a classifier learns labels many times faster: try --model sentence-transformers/all-MiniLM-L6-v2 --columns "
           "text=NAME,label=NAME";
  }

  void prepare(const Preparation& run) override {
    has_right_answers_ = run.training.profile.answers != AnswerKind::kFreeText;
  }

  const Objective& objective(World& /*world*/, const SharedData& data, const Batch& batch) override {
    counting_.reset();
    if (!data.held_out || !has_right_answers_) return next_token_objective();
    return counting_.emplace(batch.sequences());
  }

  Metrics metrics(World& world) override {
    if (!counting_) return {};
    return {{"accuracy", counting_->share_right(world)}};
  }

 private:
  bool has_right_answers_ = false;
  std::optional<CountingObjective> counting_;
};

}  // namespace

std::unique_ptr<Task> make_example_task() { return std::make_unique<ExampleTask>(); }

}  // namespace stagecoach
