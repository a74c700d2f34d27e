#pragma once

#include <map>

#include "cluster/hosts.h"
#include "comm/world.h"
#include "data/dataset.h"
#include "optim/learning_rate.h"
#include "optim/optimizer.h"
#include "plan/request.h"
#include "text/chat_template.h"

namespace stagecoach {

/// That of the snapshots that this release writes.
inline constexpr int kSnapshotFormat = 3;

enum class DynamicBatching { kOff, kMicro, kGlobal };

constexpr std::string_view to_string(DynamicBatching mode) {
  return mode == DynamicBatching::kOff ? "off" : mode == DynamicBatching::kMicro ? "micro" : "global";
}

/// Options as the user spelled them, by name.
using GivenOptions = std::map<std::string, std::vector<std::string>>;

/// What the user asked for. What is absent gets a default that depends on the model or the data.
struct Settings {
  std::string model;
  bool from_scratch = false;
  /// As `FolderRules::ignored`.
  std::vector<std::string> ignored;
  std::optional<size_t> lora_rank;
  std::optional<double> lora_alpha;
  std::vector<std::string> lora_targets;
  fs::path lora_init;

  std::vector<fs::path> data;
  std::vector<fs::path> val_data;
  std::optional<size_t> eval_every;
  TokenDtype token_dtype = TokenDtype::kAuto;
  std::string chat_template;
  bool shuffle = true;
  std::uint64_t seed = 0;
  size_t preview = 2;

  std::optional<size_t> steps;
  std::optional<size_t> epochs;
  std::optional<size_t> batch_size;
  std::optional<size_t> microbatch_size;
  std::optional<size_t> seq_len;

  std::optional<double> learning_rate;
  std::optional<double> min_learning_rate;
  Decay decay = Decay::kConstant;
  size_t warmup_steps = 0;
  OptimizerSettings optimizer;
  double dropout = 0;

  /// Its `schedule` may still be a file's path.
  PlanChoices choices;
  size_t replicas = 1;
  HostSettings hosts;
  DynamicBatching dynamic_batching = DynamicBatching::kOff;
  std::optional<size_t> min_batch_size;
  std::optional<size_t> max_batch_size;

  /// `train` fills it in, unless `no_save` is set.
  fs::path out;
  bool no_save = false;
  Dtype save_dtype = Dtype::kF32;
  /// In steps. 0 turns snapshots off; if absent, they go by time.
  std::optional<size_t> save_every;
  size_t keep = 2;
  bool resume = false;
  std::optional<double> time_limit_seconds;

  fs::path report;
  fs::path html;
  fs::path trace;

  GivenOptions given;

  bool change_optimizer = false;

  // What a resume takes from its snapshot, as `RunState` describes them.
  int first_format = kSnapshotFormat;
  std::string model_commit;
  /// And the hash of its data, as the recipe has it.
  std::string saved_data;

  Reading reading{.clock = local_clock()};
  // As in `ModelOptions`.
  size_t base_bits = 0;

  double router_loss = 0;

  /// A share of the data, or from 1 up a count.
  std::optional<double> val_split;
  bool keep_best = false;
  std::optional<size_t> patience;
  double dpo_beta = 0.1;
  /// As they were given: "auto", "none", or tokens. `Job` turns them into `token_ids`.
  std::vector<std::string> train_tokens;
  std::vector<Token> token_ids;
  fs::path tensorboard;

  bool validates() const { return !val_data.empty() || val_split; }
  bool snapshots() const { return !out.empty() && save_every != 0; }
};

/// The options as they would be typed in a shell.
std::string shell_words(const GivenOptions& options);

/// Throws an `InputError` for options that contradict each other, or that need another.
void check_combination(const Settings& settings);

}  // namespace stagecoach
