#include <algorithm>
#include <cmath>
#include <numbers>

#include "model/architectures/architectures.h"

namespace stagecoach {
namespace {

double positive(const Config& config, const std::string& key, double fallback = 0) {
  const double value = config.number(key, fallback);
  if (value <= 0) config.refuse(key, "it must be a number above 0");
  return value;
}

/// Llama 3 slows the frequencies whose waves are longer than its first context, keeps the short ones,
/// and blends those between.
double llama3_factor(const Config& rope, double frequency, size_t positions) {
  const double low = positive(rope, "low_freq_factor");
  const double high = positive(rope, "high_freq_factor");
  const auto context = static_cast<double>(rope.size("original_max_position_embeddings", positions));
  const double waves = context * frequency / (2 * std::numbers::pi);
  const double kept = high > low ? std::clamp((waves - low) / (high - low), 0.0, 1.0) : waves > high ? 1 : 0;
  return kept + (1 - kept) / positive(rope, "factor");
}

}  // namespace

std::vector<float> rope_frequencies(const Config& config, size_t head_dim, size_t positions) {
  const Config rope = config.object(config.has("rope_scaling") ? "rope_scaling" : "rope_parameters");
  for (const Config* place : {&config, &rope}) {
    if (place->number("partial_rotary_factor", 1) != 1) place->refuse("partial_rotary_factor", "only 1 is implemented");
  }
  const auto theta = static_cast<float>(positive(rope, "rope_theta", positive(config, "rope_theta", 10000)));
  const std::string type_key = rope.has("rope_type") ? "rope_type" : "type";
  // `transformers` writes both spellings.
  rope.pass_over("type");
  const std::string type = rope.text(type_key, "default");
  if (type != "default" && type != "linear" && type != "llama3") {
    rope.refuse(type_key, "only default, linear and llama3 RoPE are implemented");
  }

  std::vector<float> frequencies(head_dim / 2);
  for (size_t index = 0; index < frequencies.size(); ++index) {
    double frequency = 1 / std::pow(theta, static_cast<float>(2 * index) / static_cast<float>(head_dim));
    if (type == "linear") frequency /= positive(rope, "factor");
    if (type == "llama3") frequency *= llama3_factor(rope, frequency, positions);
    frequencies[index] = static_cast<float>(frequency);
  }
  return frequencies;
}

}  // namespace stagecoach
