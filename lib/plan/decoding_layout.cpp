#include "plan/decoding_layout.h"

#include <algorithm>
#include <limits>
#include <vector>

#include "base/error.h"
#include "base/units.h"

namespace stagecoach {
namespace {

/// With fewer, reading the weights takes most of the time.
constexpr size_t kBatchOfSequences = 16;

/// Element n is what the layers before n take, with the caches of so many tokens.
std::vector<size_t> bytes_before(const Model& model, size_t tokens) {
  std::vector<size_t> sums{0};
  for (const auto& layer : model.layers()) {
    sums.push_back(sums.back() + layer->held_bytes() + tokens * cached_token_bytes(model.spec(), layer->index()));
  }
  return sums;
}

/// The cuts that leave the fullest rank least full. A token's time is that of reading the weights, so on ranks that are
/// alike this balances their work too.
DecodingPlan even_plan(const Mesh& mesh, std::span<const size_t> free_bytes, std::span<const size_t> before) {
  const size_t stages = mesh.positions();
  const size_t layers = before.size() - 1;
  DecodingPlan plan{mesh, {}};
  // For each stage and each end: the least load of the stages so far, and where that stage then begins.
  std::vector loads(stages + 1, std::vector(layers + 1, std::numeric_limits<double>::infinity()));
  std::vector begins(stages, std::vector<size_t>(layers + 1));
  loads[0][0] = 0;
  for (size_t stage = 0; stage < stages; ++stage) {
    const size_t position = plan.layout.placement.emplace_back(stages - 1 - stage);
    size_t room = SIZE_MAX - 1;
    for (size_t one = 0; one < mesh.replicas(); ++one) room = std::min(room, free_bytes[mesh.rank_at(one, position)]);
    for (size_t end = 1; end <= layers; ++end) {
      for (size_t begin = 0; begin < end; ++begin) {
        const double load = std::max(loads[stage][begin], ratio(before[end] - before[begin], room + 1));
        if (load >= loads[stage + 1][end]) continue;
        loads[stage + 1][end] = load;
        begins[stage][end] = begin;
      }
    }
  }
  plan.load = loads[stages][layers];
  plan.layout.stages.resize(stages);
  for (size_t stage = stages, end = layers; stage-- > 0; end = begins[stage][end]) {
    plan.layout.stages[stage] = {begins[stage][end], end};
  }
  return plan;
}

}  // namespace

size_t cached_token_bytes(const ModelSpec& spec, size_t layer) {
  if (!is_attention(layer, spec.layers()) || spec.block(block_of(layer)).attention.sublayer) return 0;
  return float_bytes(2, spec.block(block_of(layer)).attention_shape.kv_width()) * 5 / 4;
}

size_t decoding_bytes(const ModelSpec& spec, std::span<const size_t> layers, size_t sequences, size_t length) {
  // A short cache has more spare rows than its share.
  constexpr size_t kSpareRows = 16;
  size_t bytes = 0;
  for (const size_t layer : layers) {
    bytes += layer + 1 == spec.layers() ? float_bytes(1, spec.vocab_size)
                                        : (length + kSpareRows) * cached_token_bytes(spec, layer);
  }
  return sequences * bytes;
}

DecodingPlan plan_decoding(const Model& model, std::span<const size_t> free_bytes, size_t longest,
                           std::optional<size_t> replicas) {
  const size_t ranks = free_bytes.size();
  const size_t layers = model.layers().size();
  if (replicas && Mesh(ranks, *replicas).positions() > layers) {
    throw InputError("--replicas {} leaves {} ranks for the model's {} layers. Raise it.", *replicas, ranks / *replicas,
                     layers);
  }
  const std::vector<size_t> for_one = bytes_before(model, longest);
  // A cache gets half of what the weights leave.
  const std::vector<size_t> for_batch = bytes_before(model, 2 * kBatchOfSequences * longest);
  std::vector<DecodingPlan> tight;
  for (size_t stages = 1; stages <= std::min(ranks, layers); ++stages) {
    if (ranks % stages != 0 || (replicas && stages * *replicas != ranks)) continue;
    const Mesh mesh(ranks, ranks / stages);
    if (DecodingPlan roomy = even_plan(mesh, free_bytes, for_batch); roomy.fits()) return roomy;
    tight.push_back(even_plan(mesh, free_bytes, for_one));
  }
  return std::ranges::min(tight, {}, &DecodingPlan::load);
}

}  // namespace stagecoach
