#pragma once

#include "runtime/batch_loader.h"
#include "runtime/decoding/answer.h"
#include "runtime/step_record.h"

namespace stagecoach {

/// TRL's default loss for GRPO, which it calls "dapo", with no KL term. The weights that drew the answers are the ones
/// that are trained, once, so every probability ratio is 1 and nothing is clipped. A token's term is minus its answer's
/// advantage times that ratio.
class AdvantageObjective final : public TokenObjective {
 public:
  /// An advantage for each sequence of the batch. `tokens` counts those of the answers that were left out, too.
  AdvantageObjective(std::vector<double> advantages, size_t tokens)
      : advantages_(std::move(advantages)), tokens_(tokens) {}

  size_t terms(size_t /*sequences*/, size_t /*targets*/) const override { return tokens_; }
  double loss(const Targets& targets, std::span<const float> log_probs) const override;
  void weigh(const Targets& targets, std::span<const float> log_probs, double scale,
             std::span<float> weights) const override;
  bool weighs_by_log_probs() const override { return false; }

 private:
  std::vector<double> advantages_;
  size_t tokens_;
};

/// Some prompts' answers and their rewards, a prompt's side by side. Only rank 0 has them.
struct Rollout {
  std::vector<Prompt> prompts;
  std::vector<Answer> answers;
  std::vector<double> rewards;

  size_t group_size() const { return answers.size() / prompts.size(); }
  std::span<const double> rewards_of(size_t group) const {
    return std::span(rewards).subspan(group * group_size(), group_size());
  }
  size_t answer_tokens() const;
  /// With each answer's prompt.
  size_t tokens() const;
  Metrics metrics() const;
};

/// A rollout as a batch to train on, without the groups whose rewards are all equal.
class GroupBatch {
 public:
  /// Every rank makes one.
  GroupBatch(World& world, const Worker& worker, const StepSizes& sizes, const Rollout& rollout);

  const Batch& batch() const { return batch_; }
  const Objective& objective() const { return objective_; }

 private:
  Batch batch_;
  AdvantageObjective objective_{{}, 0};
};

}  // namespace stagecoach
