#include "tasks/grpo/groups.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "comm/collectives.h"

namespace stagecoach {
namespace {

double mean_of(std::span<const double> values) {
  return ratio(std::accumulate(values.begin(), values.end(), 0.0), values.size());
}

/// With Bessel's correction, as in PyTorch.
double deviation_of(std::span<const double> values) {
  const double mean = mean_of(values);
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return std::sqrt(ratio(squares, values.size() - 1));
}

bool are_all_equal(std::span<const double> values) {
  return std::ranges::count(values, values.front()) == std::ssize(values);
}

/// A sample for each of some groups, with a sequence for each answer.
class GroupSamples final : public Dataset {
 public:
  GroupSamples(const Rollout& rollout, std::span<const size_t> groups) : rollout_(rollout), groups_(groups) {
    summary_.samples = groups.size();
    summary_.examples = true;
  }

  const DataSummary& summary() const override { return summary_; }
  std::uint64_t fingerprint() const override { return 0; }

  void read(size_t index, Sample& sample) const override {
    sample.clear();
    const std::vector<Token>& prompt = rollout_.prompts[groups_[index]].tokens;
    const size_t size = rollout_.group_size();
    for (const Answer& answer : std::span(rollout_.answers).subspan(groups_[index] * size, size)) {
      if (!sample.tokens.empty()) sample.cuts.push_back(sample.tokens.size());
      sample.tokens.insert(sample.tokens.end(), prompt.begin(), prompt.end());
      sample.labels.resize(sample.tokens.size() - 1, kNoTarget);
      sample.tokens.insert(sample.tokens.end(), answer.tokens.begin(), answer.tokens.end() - 1);
      sample.labels.insert(sample.labels.end(), answer.tokens.begin(), answer.tokens.end());
    }
  }

 private:
  const Rollout& rollout_;
  std::span<const size_t> groups_;
  DataSummary summary_;
};

}  // namespace

double AdvantageObjective::loss(const Targets& targets, std::span<const float> log_probs) const {
  double sum = 0;
  for (size_t target = 0; target < log_probs.size(); ++target) {
    // The ratio is 1, unless the model has broken.
    sum -= advantages_[static_cast<size_t>(targets.owners[target])] *
           (std::isnan(log_probs[target]) ? log_probs[target] : 1);
  }
  return sum;
}

void AdvantageObjective::weigh(const Targets& targets, std::span<const float> /*log_probs*/, double scale,
                               std::span<float> weights) const {
  for (size_t target = 0; target < weights.size(); ++target) {
    weights[target] = static_cast<float>(scale * advantages_[static_cast<size_t>(targets.owners[target])]);
  }
}

size_t Rollout::answer_tokens() const {
  size_t sum = 0;
  for (const Answer& answer : answers) sum += answer.tokens.size();
  return sum;
}

size_t Rollout::tokens() const {
  size_t sum = answer_tokens();
  for (const Prompt& prompt : prompts) sum += group_size() * (prompt.tokens.size() - 1);
  return sum;
}

Metrics Rollout::metrics() const {
  if (prompts.empty()) return {};
  Metrics metrics{{"reward", mean_of(rewards)}};
  if (group_size() > 1) {
    double deviations = 0;
    for (size_t group = 0; group < prompts.size(); ++group) deviations += deviation_of(rewards_of(group));
    metrics.push_back({"reward_std", ratio(deviations, prompts.size())});
  }
  metrics.push_back({"answer_tokens", ratio(answer_tokens(), answers.size())});
  return metrics;
}

GroupBatch::GroupBatch(World& world, const Worker& worker, const StepSizes& sizes, const Rollout& rollout) {
  constexpr Purpose kPurpose{"the answers' advantages"};
  // As TRL's, which keeps a tiny spread from being blown up.
  constexpr double kLeastDeviation = 1e-4;

  std::vector<size_t> groups;
  for (size_t group = 0; group < rollout.prompts.size(); ++group) {
    if (!are_all_equal(rollout.rewards_of(group))) groups.push_back(group);
  }
  std::array counts{groups.size(), rollout.answer_tokens()};
  broadcast(world, counts, kPurpose);

  std::vector<double> advantages;
  if (counts[0] > 0) {
    SharedData data;
    if (world.is_root()) data.dataset = std::make_unique<GroupSamples>(rollout, groups);
    batch_ = BatchLoader(world, data).batch_at(0, sizes, worker);
    for (const size_t sample : batch_.sample_indices) {
      const std::span<const double> rewards = rollout.rewards_of(groups[sample]);
      const double mean = mean_of(rewards);
      const double spread = deviation_of(rewards) + kLeastDeviation;
      for (const double reward : rewards) advantages.push_back((reward - mean) / spread);
    }
    broadcast_list(world, advantages, kPurpose);
  }
  objective_ = {std::move(advantages), counts[1]};
}

}  // namespace stagecoach
