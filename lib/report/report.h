#pragma once

#include "memory/checkpoint_ledger.h"
#include "memory/dynamic_batching.h"
#include "pipeline/microbatch_queue.h"
#include "plan/memory_model.h"
#include "runtime/step_record.h"
#include "schedules/simulator.h"
#include "snapshot/recipe.h"

namespace stagecoach {

/// What a rank measured in this launch. The times cover training steps only.
struct RankFigures {
  size_t peak_rss_bytes = 0;
  size_t peak_activation_bytes = 0;
  double peak_in_flight = 0;
  double compute_seconds = 0;
  double wait_seconds = 0;
  double optimizer_seconds = 0;
  size_t sent_bytes = 0;
  /// These cover validation too.
  QueueFigures forward_queues{};
  QueueFigures backward_queues{};
  /// Parts of `wait_seconds`: for the replicas' gradients after the backward, and for their weights in the forward.
  double sum_wait_seconds = 0;
  double gather_wait_seconds = 0;
  /// In one step.
  size_t sum_messages = 0;
  /// How long it stood still for snapshots.
  double snapshot_seconds = 0;
};

struct RankReport {
  size_t rank = 0;
  size_t replica = 0;
  std::string host;
  size_t threads = 0;
  /// Those whose attention is here.
  std::vector<size_t> blocks;
  /// Such as "embedding to attention 3".
  std::string holds;
  size_t budget_bytes = 0;
  RankMemory planned;
  RankFigures measured;
  /// Its actions in the last training step, in seconds on rank 0's clock.
  std::vector<Span> last_step;
  /// The engine of its products.
  std::string products{};
};

/// One attention or MLP layer, or one whole checkpointed block, on one rank.
struct SegmentReport {
  size_t rank = 0;
  /// Such as "block 3" or "MLP 3".
  std::string name;
  CheckpointLedger ledger;
};

struct CheckpointReport {
  /// "off", "full" or "auto".
  std::string policy;
  std::vector<SegmentReport> segments;

  // Sums over the segments.
  size_t memory_bytes = 0;
  size_t full_memory_bytes = 0;
  size_t recomputations = 0;
  double recompute_seconds = 0;

  void add(SegmentReport segment);
  double memory_savings() const { return full_memory_bytes == 0 ? 0 : 1 - ratio(memory_bytes, full_memory_bytes); }
};

/// The tokens that each expert of one block has trained on in this launch.
struct ExpertReport {
  size_t block = 0;
  std::vector<size_t> tokens;
};

/// A run as rank 0 knows it at the end of a launch.
struct Report {
  std::string version;
  std::string model;
  size_t parameters = 0;
  size_t trained_parameters = 0;
  std::string schedule;
  size_t replicas = 1;
  size_t seq_len = 0;
  /// The shell command that repeats the run.
  std::string command;
  std::string cpu;
  std::string blas_kernel;
  /// If not, it was stopped and can be resumed.
  bool finished = false;
  std::string weights_hash;
  /// The arithmetic that the mathematics asks for, without recomputation.
  double flops_per_token = 0;
  /// Only if the plan was made from timings.
  std::optional<double> planned_step_seconds{};

  /// The whole run's, also after a resume.
  History steps;
  /// Before the first step.
  std::optional<double> initial_validation_loss;
  /// The size that `batching` is about: "batch size" or "microbatch size".
  std::string adapted;
  /// "off", "micro" or "global".
  std::string dynamic_batching;
  DynamicBatchingReport batching;
  CheckpointReport checkpointing;
  std::vector<RankReport> ranks;
  std::string precision = "f32";
  /// Empty unless the model came from the hub.
  std::string model_commit;
  std::vector<SettingChange> changes;
  /// The longest sequence in the data.
  size_t longest_sequence = 0;
  /// That the memory model expects to fit the budget, with the same partition and checkpoints.
  size_t largest_microbatch = 0;
  std::vector<ExpertReport> experts;
  /// 0 without LoRA.
  size_t lora_rank = 0;
  /// How many the training data has, and what one is: "sequence", "example" or "pair".
  size_t samples = 0;
  std::string sample_kind = "sequence";
  /// Of all launches, from the start of each process to its last snapshot or its end.
  double elapsed_seconds = 0;
  /// That of the least validation loss.
  std::optional<size_t> best_step{};
  /// Whether the saved model is that step's.
  bool kept_best = false;
  bool out_of_patience = false;
  std::string task{};
  /// The options that a resume checks, with their resolved values, by flag. Hashes are left out.
  Recipe settings{};
  /// Whether `--steps` set the run's length, and whether its validation set is large enough for `--keep-best`.
  bool by_steps = false;
  bool can_choose_best = true;
  /// While the run goes on: its last step. The ranks have then reported nothing.
  std::optional<size_t> running_to{};
  /// Some that the model wrote in the last step, if it learns from its own.
  std::vector<ShownAnswer> answers{};

  size_t samples_trained() const;
  double step_seconds() const;
  double epochs() const { return ratio(samples_trained(), samples); }
  /// "1 epoch of 360 examples"
  std::string epochs_text() const;
  double samples_per_second() const { return ratio(samples_trained(), step_seconds()); }
  /// The task's own figures, each as the mean over the last few steps.
  Metrics last_metrics() const;

  /// Those of the last validation.
  Metrics validation_metrics() const;
  /// What the rank with the least to spare did not use of its budget.
  size_t memory_left_bytes() const;
  /// The tokens that padding each sequence to the longest would have added, as a share of the real ones.
  double padding_avoided() const;

  /// The median over the steps after the first.
  double tokens_per_second() const;
  /// Over all steps.
  size_t tokens() const;
  size_t computed_tokens() const;
  double gflops() const { return tokens_per_second() * ratio(computed_tokens(), tokens()) * flops_per_token / 1e9; }
  ValidationLosses validation_losses() const { return stagecoach::validation_losses(initial_validation_loss, steps); }
};

/// How often the page of a run that goes on is written, and loaded again.
inline constexpr double kPageRefreshSeconds = 10;

/// If a finished run ended too early or too late: that, and what to change. Otherwise empty.
std::string length_advice(const Report& report);

/// The batching report, the checkpoint report, the ranks' table and the result, for a terminal.
std::string report_text(const Report& report);
void write_json_report(const Report& report, File& file);
void write_html_report(const Report& report, File& file);

}  // namespace stagecoach
