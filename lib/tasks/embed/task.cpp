#include "base/error.h"
#include "comm/collectives.h"
#include "data/whole/whole_dataset.h"
#include "tasks/embed/retrieval.h"
#include "tasks/table.h"

namespace stagecoach {
namespace {

/// Brings a query's vector nearer to that of the text that answers it than to any other.
class EmbedTask final : public Task {
 public:
  std::string_view name() const override { return to_string(use()); }
  bool accepts(DataKind kind) const override { return kind == DataKind::kMatched; }
  ModelUse use() const override { return ModelUse::kEmbed; }
  std::string_view method() const override { return "to embed texts, by InfoNCE"; }
  std::string describe_objective() const override {
    return fmt::format("InfoNCE over the whole batch, with cosines scaled by {:g}", ContrastiveObjective::kScale);
  }

  /// docs/encoders.md has the rule, and the runs that it was tried on.
  TaskRecipe recipe(const RecipeInputs& inputs) const override {
    if (!inputs.pretrained) return {next_token_recipe(inputs).rate, 32};
    return {rate_for_width(inputs.lora ? 1e-3 : 1e-4, 384, inputs), 32, 1, 100, 4};
  }

  std::unique_ptr<Dataset> open(const DataOptions& options, const Threads& threads) override {
    return open_whole_texts(options, TextShape::kMatched, threads);
  }

  size_t held_bytes(size_t sequences, size_t steps) const override {
    return sequences * Retrieval::kBytesPerText + steps * (3 * sizeof(Metric) + 16);
  }

  void prepare(const Preparation& run) override {
    if (std::min(run.sizes.batch_size, run.training.samples) * run.training.profile.examples > 2) return;
    throw InputError(
        "a batch of one pair has no negative to learn from. Give more pairs and a --batch-size of 2 or more, or a "
        "column of negatives.");
  }

  const Objective& objective(World& world, const SharedData& data, const Batch& batch) override {
    std::vector<std::uint64_t> keys;
    Sample sample;
    for (const size_t index : batch.sample_indices) {
      data.dataset->read(index, sample);
      keys.insert(keys.end(), sample.keys.begin(), sample.keys.end());
    }
    broadcast_list(world, keys, {"the next batch"});
    return objective_.emplace(std::move(keys), batch.sequences_per_sample);
  }

  Metrics metrics(World& /*world*/) override {
    if (retrieval_ && objective_) retrieval_->add(*objective_);
    return {};
  }

  void begin_pass(const SharedData& data) override {
    if (data.dataset) retrieval_.emplace();
  }

  PassScores end_pass(const Workspace& workspace) override {
    PassScores scores{retrieval_ ? retrieval_->metrics(workspace) : Metrics()};
    retrieval_.reset();
    return scores;
  }

 private:
  std::optional<ContrastiveObjective> objective_;
  /// On rank 0, during a pass.
  std::optional<Retrieval> retrieval_;
};

}  // namespace

std::unique_ptr<Task> make_embed_task() { return std::make_unique<EmbedTask>(); }

}  // namespace stagecoach
