#include "base/hash.h"
#include "comm/collectives.h"
#include "tasks/preferences/objective.h"
#include "tasks/preferences/reference.h"

namespace stagecoach {
namespace {

size_t chosen_targets(const Batch& batch) {
  size_t targets = 0;
  for (size_t sequence = 0; sequence < batch.sequences(); sequence += 2) {
    for (size_t at = batch.offsets[sequence]; at < batch.offsets[sequence + 1]; ++at) {
      targets += batch.labels[at] != kNoTarget ? 1 : 0;
    }
  }
  return targets;
}

/// Direct preference optimization (DPO), against the starting model.
class PreferenceTask final : public Task {
 public:
  std::string_view name() const override { return "preferences"; }
  bool accepts(DataKind kind) const override { return kind == DataKind::kPreferences; }
  /// A pair's margin sums over a whole answer, so it moves far in a step.
  TaskRecipe recipe(const RecipeInputs& inputs) const override {
    if (!inputs.pretrained) return {next_token_recipe(inputs).rate / 20};
    return {inputs.lora ? 1e-5 : 1e-6};
  }

  std::vector<TaskOption> options() override {
    return {
        {{"dpo-beta", "X",
          "For data with chosen and rejected answers: how close DPO stays to the starting model. Default: 0.1. With "
          "such data, a batch counts pairs, and --lr defaults to 1e-6, or 1e-5 for LoRA.",
          [this](Arg a) { beta_ = a.positive(); }},
         [this] { return fmt::format("{}", beta_); },
         "data that has chosen and rejected answers"}};
  }

  std::string_view method() const override { return "on preferences, by DPO"; }
  std::string describe_objective() const override {
    return fmt::format("DPO with beta {:g}, against the starting model", beta_);
  }

  size_t held_bytes(size_t sequences, size_t steps) const override {
    // Two metrics of the step and two of its validation, each pair with the heap's own word.
    return sequences / 2 * sizeof(double) + steps * 2 * (2 * sizeof(Metric) + 16);
  }

  void prepare(const Preparation& run) override {
    has_reference_ = true;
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
    if (!has_reference_) {
      size_t chosen = world.is_root() ? chosen_targets(batch) : 0;
      broadcast(world, chosen, {"the next batch"});
      objective_ = std::make_unique<ChosenAnswerObjective>(batch.samples(), chosen);
      return *objective_;
    }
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
    const std::string of = has_reference_ ? "reward" : "preference";
    return {{of + "_margin", ratio(margins, pairs)}, {of + "_accuracy", ratio(right, pairs)}};
  }

 private:
  double beta_ = 0.1;
  bool has_reference_ = false;
  /// On rank 0, as `measure_reference` gives them.
  std::vector<double> training_;
  std::vector<double> validation_;
  std::unique_ptr<PreferenceObjective> objective_;
};

}  // namespace

std::unique_ptr<Task> make_preference_task() { return std::make_unique<PreferenceTask>(); }

}  // namespace stagecoach
