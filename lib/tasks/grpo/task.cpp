#include <deque>
#include <numeric>

#include "base/units.h"
#include "comm/collectives.h"
#include "runtime/decoding/answerer.h"
#include "runtime/decoding/dealing.h"
#include "tasks/grpo/groups.h"
#include "tasks/grpo/reward.h"
#include "tasks/table.h"

namespace stagecoach {
namespace {

/// The model's whole distribution, which is what the loss takes the answers to be drawn from.
constexpr Sampling kExploring{.temperature = 1};

/// Group relative policy optimization (Shao et al. 2024). A step draws a group of answers for each prompt, in the
/// stages that it then trains, and makes those likelier that were rewarded above their group's mean.
class GrpoTask final : public Task {
 public:
  std::string_view name() const override { return "grpo"; }
  std::string_view asked_by() const override { return "reward"; }
  std::string_view method() const override { return "on rewards, by GRPO"; }

  TaskRecipe recipe(const RecipeInputs& inputs) const override {
    return {rate_for_width(inputs.lora ? 3e-4 : 2e-5, 768, inputs), 8, 1, 100, 10};
  }

  std::vector<TaskOption> options() override {
    return {{{"reward",
              "exact|json|PROGRAM",
              "Learn from rewards for the model's own answers, by GRPO: for the expected answer, for JSON with its "
              "fields, or as a program says. That reads a JSON line for each answer, and writes a number. A batch then "
              "counts prompts.",
              [this](Arg a) { reward_name_ = a.text(); },
              {.across_ranks = AcrossRanks::kOwnPath}},
             // A program that has failed must be mended before the run goes on, so its contents are not compared.
             [this] {
               return is_built_in_reward(reward_name_) ? reward_name_
                                                       : "the program " + fs::path(reward_name_).filename().string();
             }},
            {{"group-size", "N", "With --reward: the answers that are drawn for each prompt. Default: 8.",
              [this](Arg a) { drawn_.count = a.count(2, 1024); }},
             [this] { return std::to_string(drawn_.count); },
             "--reward"},
            {{"max-tokens", "N", "With --reward: the most tokens of an answer. Default: 128.",
              [this](Arg a) { drawn_.most_tokens = a.count(1, 1 << 20); }},
             [this] { return std::to_string(drawn_.most_tokens); },
             "--reward"}};
  }

  void set_up(const TaskSetup& setup) override {
    if (setup.model.spec.encoder || setup.data.use.value_or(use()) != use()) {
      throw InputError("--reward is for a model that writes text.");
    }
    if (setup.head_slices > 1) {
      throw InputError("--reward draws tokens from whole logits, so it needs --head-slices 1.");
    }
    setup.head_slices = 1;
    setup.data.model_use = use();
    writer_ =
        std::make_unique<AnswerWriter>(setup.model, GenerationSettings{.max_tokens = drawn_.most_tokens}, SIZE_MAX);
  }

  std::string describe_objective() const override {
    return fmt::format("GRPO with the reward {}, on {} answers of up to {} for each prompt", reward_name_, drawn_.count,
                       plural(drawn_.most_tokens, "token"));
  }

  std::unique_ptr<Dataset> open(const DataOptions& options, const Threads& /*threads*/) override {
    require_reward(reward_name_);
    const auto check = [&](const PromptRecord& record) { require_scorable(reward_name_, record); };
    return stores_.emplace_back(options, drawn_, stores_.size(), check).dataset();
  }

  size_t held_bytes(size_t /*sequences*/, size_t steps) const override { return steps * (5 * sizeof(Metric) + 32); }
  /// An answer's tokens, text and line, the groups' batch, and the decoder's lists.
  size_t bytes_per_token() const override { return 64; }

  void prepare(const Preparation& run) override {
    World& world = run.world;
    if (world.is_root()) reward_ = make_reward(reward_name_, run.timeout_seconds);
    key_ = RandomKey(run.order.seed).with("answers");

    AnswerForm form;
    size_t longest = 0;
    for (const PromptStore& store : stores_) form = store.form().end_of_turn.empty() ? form : store.form();
    for (const SharedData* data : {&run.training, &run.validation}) {
      if (data->dataset) longest = std::max(longest, data->dataset->summary().longest_sample);
    }
    share_form(world, form);
    broadcast(world, longest, {"the longest prompt"});
    writer_->set_form(std::move(form));

    const Worker& worker = run.worker;
    stages_ = std::make_unique<DecodingStages>(world, worker.model(), worker.layout(),
                                               worker.mesh().rank_at(worker.replica(), 0), worker.workspace());
    answerer_ = std::make_unique<Answerer>(*stages_, *writer_, kPromptPiece);
    answerer_->expect(world, {{}, longest, run.sizes.batch_size * drawn_.count}, worker.activation_room());
  }

  Lesson lesson(const Turn& turn) override {
    groups_.reset();
    roll_out(turn, kExploring, drawn_.count);
    if (turn.world.is_root()) keep_to_show();
    const GroupBatch& groups = groups_.emplace(turn.world, turn.worker, turn.sizes, rollout_);
    idle_steps_ = groups.batch().sequences() == 0 ? idle_steps_ + 1 : 0;
    if (constexpr size_t kPatience = 5; idle_steps_ == kPatience && !std::exchange(warned_, true)) {
      Console(turn.world.is_root())
          .warn(fmt::format("for {} steps, every answer to a prompt has had the same reward, so there was nothing to "
                            "learn. Unless the model has mastered the task, reward partial success, raise "
                            "--max-tokens, or first train on some examples.",
                            kPatience));
    }
    return {groups.batch(), groups.objective(), rollout_.tokens()};
  }

  /// The loss is minus the reward of each prompt's greedy answer.
  LossSum measure(const Turn& turn) override {
    roll_out(turn, {}, 1);
    LossSum loss{-std::accumulate(rollout_.rewards.begin(), rollout_.rewards.end(), 0.0), turn.batch.samples()};
    broadcast(turn.world, loss, {"the rewards"});
    return loss;
  }

  Metrics metrics(World& /*world*/) override { return rollout_.metrics(); }
  std::vector<ShownAnswer> shown_answers() const override { return shown_; }

 private:
  void roll_out(const Turn& turn, const Sampling& sampling, size_t samples) {
    rollout_ = {};
    std::vector<PromptRecord> records;
    Sample sample;
    for (const size_t index : turn.batch.sample_indices) {
      turn.data.dataset->read(index, sample);
      const PromptKind kind = records.emplace_back(stores_[sample.origin[0]].record(sample.origin[1])).kind;
      rollout_.prompts.push_back({sample.tokens, kind, key_.with(turn.step).with(index), 0, samples});
    }

    turn.worker.settle();
    writer_->set_sampling(sampling);
    answerer_->submit(deal_prompts(turn.world, turn.worker.mesh(), rollout_.prompts));
    rollout_.answers = gather_answers(turn.world, turn.worker.mesh(), answerer_->collect(), samples);

    std::vector<Reward::Case> cases;
    for (const Answer& answer : rollout_.answers) cases.push_back({records[cases.size() / samples], answer});
    std::string failure;
    try {
      if (reward_) rollout_.rewards = reward_->score(cases);
    } catch (const Error& error) {
      failure = error.what();
      reward_.reset();
    }
    broadcast_list(turn.world, failure, {"the rewards"});
    if (!failure.empty()) throw TaskFailure("{}", failure);
  }

  /// The best and the worst answer of the first two groups.
  void keep_to_show() {
    shown_.clear();
    for (size_t group = 0; group < std::min<size_t>(2, rollout_.prompts.size()); ++group) {
      std::string prompt;
      for (const Token token : rollout_.prompts[group].tokens) prompt += writer_->tokenizer().decode(token);
      const auto [worst, best] = std::ranges::minmax_element(rollout_.rewards_of(group));
      for (const auto reward : {best, worst}) {
        shown_.push_back(
            {prompt, rollout_.answers[static_cast<size_t>(&*reward - rollout_.rewards.data())].text, *reward});
      }
    }
  }

  std::string reward_name_;
  DrawnAnswers drawn_{8, 128};
  RandomKey key_;
  size_t idle_steps_ = 0;
  bool warned_ = false;
  std::unique_ptr<AnswerWriter> writer_;
  /// These hold no cache between steps, so they may outlast the worker.
  std::unique_ptr<DecodingStages> stages_;
  std::unique_ptr<Answerer> answerer_;
  std::optional<GroupBatch> groups_;

  // On rank 0.
  std::deque<PromptStore> stores_;
  std::unique_ptr<Reward> reward_;
  Rollout rollout_;
  std::vector<ShownAnswer> shown_;
};

}  // namespace

std::unique_ptr<Task> make_grpo_task() { return std::make_unique<GrpoTask>(); }

}  // namespace stagecoach
