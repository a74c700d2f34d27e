#include "train/setup/piece_choice.h"

namespace stagecoach {
namespace {

/// As `PieceRule::doubling_position`. It counts only the mathematics, so that no engine or timing moves a cut.
size_t doubling_position(const Model& model, const DataProfile& data) {
  // Attention computes its scores twice, and their exponentials.
  constexpr double kAttentionOverhead = 1.35;
  constexpr size_t kTokens = 1000;
  constexpr double kFarthest = 1e9;
  const auto flops_at = [&](size_t position) {
    const Workload workload{kTokens, position + 1, 1, data.target_share, {.spans = 1, .past = position}};
    double flops = 0;
    for (const auto& layer : model.layers()) flops += layer->cost(workload).useful_flops;
    return flops;
  };
  const double first = flops_at(0);
  const double slope = kAttentionOverhead * ratio(flops_at(data.longest) - first, data.longest);
  return static_cast<size_t>(slope > 0 ? std::clamp(first / slope, 1.0, kFarthest) : kFarthest);
}

}  // namespace

std::optional<std::string_view> objection_to_pieces(const Settings& settings, const DataProfile& data) {
  if (data.whole_texts) return "a text to classify or embed is read whole";
  if (data.examples > 1) return "the answers to one prompt go through the model together";
  if (settings.dropout > 0) return "--dropout masks whole sequences";
  return std::nullopt;
}

StepSizes with_piece_rule(StepSizes sizes, const Settings& settings, const Model& model, const DataProfile& data) {
  constexpr size_t kUsualTokens = 1024;
  const size_t tokens = settings.sizes.piece_tokens.value_or(data.longest > 2 * kUsualTokens ? kUsualTokens : 0);
  if (tokens == 0 || tokens >= sizes.microbatch_size * data.longest || objection_to_pieces(settings, data)) {
    return sizes;
  }
  sizes.pieces = {tokens, doubling_position(model, data)};
  sizes.equal_lengths = data.examples == 0;
  return sizes;
}

}  // namespace stagecoach
