#include "base/hash.h"
#include "comm/collectives.h"
#include "tasks/preferences/objective.h"
#include "tasks/preferences/reference.h"

namespace stagecoach {
namespace {

/// Direct preference optimization (DPO), against the starting model.
class PreferenceTask final : public Task {
 public:
  std::string_view name() const override { return "preferences"; }
  bool accepts(DataKind kind, const GivenOptions& /*given*/) const override { return kind == DataKind::kPreferences; }
  /// A pair's margin sums over a whole answer, so it moves far in a step.
  TaskDefaults defaults() const override { return {.seq_len = 1024, .rate_divisor = 20}; }

  std::vector<TaskOption> options() override {
    return {
        {{"dpo-beta", "X",
          "For data with chosen and rejected answers: how close DPO stays to the starting model. Default: 0.1. With "
          "such data, a batch counts pairs, and the default of --lr is a twentieth of the usual one.",
          [this](Arg a) { beta_ = a.positive(); }},
         [this] { return fmt::format("{}", beta_); },
         "data that has chosen and rejected answers"}};
  }

  std::string_view method() const override { return "on preferences, by DPO"; }
  std::string describe_objective() const override {
    return fmt::format("DPO with beta {:g}, against the starting model", beta_);
  }

  void require_evaluable() const override {
    throw InputError(
        "--data holds preferences, whose loss needs a training run's reference. To measure the better answers, "
        "give --columns completion=chosen or --columns messages=chosen.");
  }

  size_t held_bytes(size_t samples, size_t steps) const override {
    // Two metrics, and the heap's own word beside them.
    return samples * sizeof(double) + steps * (2 * sizeof(Metric) + 16);
  }

  void prepare(const Preparation& run) override {
    const std::string key = run.cache_key();
    const auto measure = [&](const SharedData& data, ReferenceRequest request, std::string_view name) {
      if (data.dataset && !run.cache_folder.empty()) {
        make_folder(run.cache_folder);
        request.cache = run.cache_folder / name;
        request.key = to_hex(data.dataset->fingerprint()) + key;
      }
      return measure_reference(run, data, request);
    };
    training_ = measure(run.training, {run.order, run.samples_used}, "training.reference");
    validation_ = measure(run.validation, {{}, run.validation.samples}, "validation.reference");
  }

  const Objective& objective(World& world, const SharedData& data, const Batch& batch) override {
    const std::vector<double>& all = data.held_out ? validation_ : training_;
    std::vector<double> reference(batch.sample_indices.size());
    std::ranges::transform(batch.sample_indices, reference.begin(), [&](size_t sample) { return all[sample]; });
    broadcast_list(world, reference, {"the next batch"});
    objective_ = std::make_unique<PreferenceObjective>(beta_, std::move(reference));
    return *objective_;
  }

  Metrics metrics(World& world) override {
    objective_->combine(world);
    const size_t pairs = objective_->log_ratios().size();
    double margins = 0;
    size_t right = 0;
    for (size_t pair = 0; pair < pairs; ++pair) {
      margins += objective_->margin(pair);
      right += objective_->margin(pair) > 0 ? 1 : 0;
    }
    return {{"reward_margin", ratio(margins, pairs)}, {"reward_accuracy", ratio(right, pairs)}};
  }

 private:
  double beta_ = 0.1;
  /// On rank 0, as `measure_reference` gives them.
  std::vector<double> training_;
  std::vector<double> validation_;
  std::unique_ptr<PreferenceObjective> objective_;
};

}  // namespace

std::unique_ptr<Task> make_preference_task() { return std::make_unique<PreferenceTask>(); }

}  // namespace stagecoach
