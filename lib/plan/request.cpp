#include "plan/request.h"

#include <numeric>

namespace stagecoach {

StepSizes StepSizes::validation() const {
  if (!held_out) return *this;
  const SharedSizes& own = held_out->sharing;
  return {.batch_size = own.surveyed_batch_size,
          .microbatch_size = own.surveyed_microbatch_size,
          .seq_len = held_out->seq_len,
          .replicas = replicas,
          .target_share = target_share,
          .sharing = own,
          .pieces = pieces};
}

std::vector<size_t> StepSizes::piece_sizes() const {
  const size_t count = most_pieces();
  if (count == 1) return {microbatch_tokens()};
  // Beside the longest example, shorter ones may fill their pieces.
  std::vector<size_t> positions(std::max(microbatch_tokens(), equal_lengths ? 0 : count * pieces.tokens));
  for (size_t row = 0; row < positions.size(); ++row) positions[row] = equal_lengths ? row % seq_len : row;
  return pieces.sizes(positions);
}

TreeSurvey StepSizes::most() const {
  const size_t samples = std::min(microbatch_size, batch_size);
  const bool surveyed = fullest.batch_size == batch_size && fullest.microbatch_size == microbatch_size;
  if (!sharing) return {.tokens = std::min(samples * seq_len, surveyed ? fullest.tokens : SIZE_MAX)};
  const auto& [rules, sequences, survey, surveyed_batch_size, surveyed_microbatch_size, sample_rows] = *sharing;
  if (survey.complete && batch_size == surveyed_batch_size && microbatch_size == surveyed_microbatch_size) {
    return survey;
  }
  const size_t certain = rules.certain_prefix(batch_size, microbatch_size);
  const size_t own = seq_len - sequences * rules.common_tokens;
  const size_t tokens = sample_rows ? samples * *sample_rows : samples * own + rules.common_tokens - certain;
  const size_t prefix_tokens = std::max(rules.most_prefix_tokens, certain);

  return {.prefix_tokens = prefix_tokens,
          .prefix_spans = std::max(rules.most_prefix_spans, prefix_pieces(certain)),
          .tokens = tokens,
          // A sequence adds a span, and may cut another in two.
          .spans = 2 * samples * sequences,
          .typical_tokens = tokens,
          .targets = std::max(samples * own, batch_size * std::min(own, longest_prefix_piece(prefix_tokens))),
          .batch_targets = batch_size * own};
}

double RankLimits::mean_pace() const {
  return paces.empty() ? 1 : ratio(std::accumulate(paces.begin(), paces.end(), 0.0), paces.size());
}

std::vector<RankLimits> pipeline_limits(const std::vector<RankResources>& ranks, const Mesh& mesh) {
  std::vector<RankLimits> limits(mesh.positions(), {SIZE_MAX, SIZE_MAX});
  for (size_t rank = 0; rank < ranks.size(); ++rank) {
    RankLimits& least = limits[mesh.position_of(rank)];
    least = {std::min(least.budget_bytes, ranks[rank].budget_bytes), std::min(least.threads, ranks[rank].threads)};
  }
  return limits;
}

}  // namespace stagecoach
