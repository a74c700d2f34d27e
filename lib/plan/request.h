#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/numbers.h"
#include "cluster/hosts.h"
#include "cluster/mesh.h"
#include "data/pieces.h"
#include "data/tree_survey.h"
#include "optim/update_rule.h"
#include "schedules/schedule.h"

namespace stagecoach {

enum class Checkpointing { kOff, kFull, kAuto };

constexpr std::string_view to_string(Checkpointing policy) {
  return policy == Checkpointing::kOff ? "off" : policy == Checkpointing::kFull ? "full" : "auto";
}

/// How a run shares prefixes, and what is known of its trees.
struct SharedSizes {
  Sharing rules;
  /// In each sample.
  size_t sequences = 1;
  /// It holds only for the sizes that it was made with.
  TreeSurvey survey{};
  size_t surveyed_batch_size = 0;
  size_t surveyed_microbatch_size = 0;
  /// The most rows of one sample, where its sequences are known to share their start.
  std::optional<size_t> sample_rows{};
};

/// A validation set has trees of its own, which change none of training's.
struct HeldOutSizes {
  size_t seq_len = 1;
  SharedSizes sharing;
};

/// The most tokens in any microbatch of a run that has these sizes.
struct FullestMicrobatch {
  size_t tokens = 0;
  size_t batch_size = 0;
  size_t microbatch_size = 0;
};

/// The sizes of one step, in sequences.
struct StepSizes {
  size_t batch_size = 1;
  size_t microbatch_size = 1;
  size_t seq_len = 1;
  size_t replicas = 1;
  /// The share of the tokens that are targets: under 1 only for examples.
  double target_share = 1;
  std::optional<SharedSizes> sharing{};
  /// Only with `sharing`. Without it, `seq_len` covers the validation set too.
  std::optional<HeldOutSizes> held_out{};
  size_t sequences_per_sample = 1;
  /// Known only for whole texts.
  FullestMicrobatch fullest{};
  PieceRule pieces{};
  /// Its sequences are all of `seq_len` tokens, as plain text's are.
  bool equal_lengths = false;
  /// A step first decodes its sequences.
  bool drawn = false;
  /// As `Task::bytes_per_token`.
  size_t task_bytes_per_token = 0;

  bool has_trees() const { return sharing || pieces.cuts(); }
  size_t most_pieces() const { return pieces.count_for(microbatch_tokens()); }
  /// The tokens in each piece of the microbatch that makes a stage hold most.
  std::vector<size_t> piece_sizes() const;

  /// Those of a pass over the validation set.
  StepSizes validation() const;

  /// On the replica that has most.
  size_t microbatches() const { return ceil_div(ceil_div(batch_size, microbatch_size), replicas); }
  /// The most that any of the run's trees holds. Without sharing, only `tokens` is set.
  TreeSurvey most() const;
  size_t microbatch_tokens() const { return most().tokens; }
  /// Whether there are microbatches enough for every replica to have one.
  bool feeds_all_replicas() const { return ceil_div(batch_size, microbatch_size) >= replicas; }
  /// What a rank sends to sum its gradients over the replicas, for each byte of them.
  double summing_traffic() const { return 2 * ratio(replicas - 1, replicas); }
};

/// What one rank of the pipeline has to work with.
struct RankLimits {
  size_t budget_bytes = 0;
  size_t threads = 1;
  /// What the process needs before it holds any tensor, where that is known to be more than usual.
  size_t least_base_bytes = 0;
  /// If it was timed: for each layer, its time here over the time that its cost states.
  std::vector<double> paces{};

  double pace_of(size_t layer) const { return paces.empty() ? 1 : paces[layer]; }
  double mean_pace() const;
};

/// One pipeline's share of `ranks`: each of its positions has the least that any replica has there.
std::vector<RankLimits> pipeline_limits(const std::vector<RankResources>& ranks, const Mesh& mesh);

inline constexpr size_t kUsualChunks = 2;

/// What the user fixed. The planner chooses the rest.
struct PlanChoices {
  /// A generator's name, or "auto". Ignored if there is a `schedule_file`.
  std::string schedule = "auto";
  std::optional<Schedule> schedule_file{};
  std::optional<size_t> chunks{};
  /// Blocks on each stage. Empty to have them chosen.
  std::vector<size_t> partition{};
  Checkpointing checkpointing = Checkpointing::kAuto;
  const UpdateRule* optimizer = &adamw();
};

struct PlanRequest {
  StepSizes sizes;
  /// One copy of the pipeline.
  std::vector<RankLimits> ranks;
  PlanChoices choices{};
  /// The time to send a byte, in one core's operations: a 10 Gbit/s network beside AVX2 cores.
  double operations_per_byte = 64;
  /// The network's delay, one way, in the same unit.
  double latency_operations = 0;
  /// Whether the ranks are known to talk over a network, whose protocol takes their cores' time.
  bool spans_hosts = false;

  /// A large message is announced, asked for and sent.
  double message_delay() const { return 3 * latency_operations; }
  Mesh mesh() const { return {ranks.size() * sizes.replicas, sizes.replicas}; }

  /// The microbatches that the schedule lists. A step with more runs it again and again, in *rounds*, so that the
  /// cost of planning has a bound. Emptying the pipeline after so many costs about 3% at most.
  size_t round_microbatches() const {
    return choices.schedule_file ? sizes.microbatches()
                                 : std::min(sizes.microbatches(),
                                            ceil_div(std::max<size_t>(256, 32 * ranks.size()), sizes.most_pieces()));
  }
};

}  // namespace stagecoach
