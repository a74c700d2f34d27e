#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "base/units.h"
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
double llama3_factor(const Config& rope, double frequency, double context) {
  const double low = positive(rope, "low_freq_factor");
  const double high = positive(rope, "high_freq_factor");
  const double waves = context * frequency / (2 * std::numbers::pi);
  const double kept = high > low ? std::clamp((waves - low) / (high - low), 0.0, 1.0) : waves > high ? 1 : 0;
  return kept + (1 - kept) / positive(rope, "factor");
}

/// YaRN blends likewise, but by the frequency's index, and sharpens the scores.
void stretch_by_yarn(const Config& rope, double theta, double context, double factor, BlockSpec& block) {
  std::vector<float>& frequencies = block.rope_frequencies;
  const auto count = static_cast<double>(frequencies.size());
  const auto index_with = [&](const char* key, double usual) {
    const double waves = rope.number(key, 0) > 0 ? rope.number(key, 0) : usual;
    return count * std::log(context / (waves * 2 * std::numbers::pi)) / std::log(theta);
  };
  const bool whole = rope.flag("truncate", true);
  const double low = std::max(whole ? std::floor(index_with("beta_fast", 32)) : index_with("beta_fast", 32), 0.0);
  const double high =
      std::min(whole ? std::ceil(index_with("beta_slow", 1)) : index_with("beta_slow", 1), 2 * count - 1);
  const bool usual_blend = rope.number("beta_fast", 32) == 32 && rope.number("beta_slow", 1) == 1;
  block.rope_origin = {
      block.rope_origin.theta, RopeOrigin::Scaling::kYarn, factor, static_cast<size_t>(context), usual_blend, whole};
  for (size_t index = 0; index < frequencies.size(); ++index) {
    const double slowed = std::clamp((static_cast<double>(index) - low) / (high == low ? 0.001 : high - low), 0.0, 1.0);
    frequencies[index] = static_cast<float>(frequencies[index] * (1 - slowed + slowed / factor));
  }
  const auto sharpness = [&](double weight) { return 1 + 0.1 * weight * std::log(std::max(factor, 1.0)); };
  const double own = rope.number("mscale", 0);
  const double all = rope.number("mscale_all_dim", 0);
  const double usual = own > 0 && all > 0 ? sharpness(own) / sharpness(all) : sharpness(1);
  block.rope_scale = static_cast<float>(rope.number("attention_factor", usual));
}

std::vector<float> slowed_by_list(const Config& rope, const std::string& key, std::vector<float> frequencies) {
  const std::vector<std::string> factors = rope.items(key);
  for (size_t index = 0; index < frequencies.size(); ++index) {
    const double factor = factors.size() == frequencies.size() ? parse_number(factors[index]).value_or(0) : 0;
    if (factor <= 0) rope.refuse(key, fmt::format("it must list {} numbers above 0", frequencies.size()));
    frequencies[index] = static_cast<float>(frequencies[index] / factor);
  }
  return frequencies;
}

/// It has the frequencies of a whole head, of which all but the fastest are 0.
void set_proportional_rope(const Config& rope, float theta, BlockSpec& block) {
  const size_t count = block.attention_shape.head_dim / 2;
  const double share = rope.number("partial_rotary_factor", 1);
  if (share > 1) rope.refuse("partial_rotary_factor", "it must be at most 1");
  const auto factor = static_cast<float>(positive(rope, "factor", 1));
  block.rope_origin = {theta, RopeOrigin::Scaling::kProportional};
  block.rope_frequencies.assign(count, 0);
  for (size_t index = 0; index < static_cast<size_t>(share * static_cast<double>(count)); ++index) {
    block.rope_frequencies[index] = 1 / std::pow(theta, static_cast<float>(index) / static_cast<float>(count)) / factor;
  }
}

size_t rotated_width(const Config& config, const Config& rope, const RopeDefaults& defaults, size_t head_dim) {
  for (const Config* place : {&config, &rope}) {
    if (defaults.share || place->number("partial_rotary_factor", 1) == 1) continue;
    place->refuse("partial_rotary_factor",
                  "this architecture rotates whole heads; gpt_neox, phi3 and qwen3_5 need not");
  }
  if (!defaults.share) return head_dim;
  const double share = rope.number("partial_rotary_factor", config.number(defaults.share_key, *defaults.share));
  const auto width = static_cast<size_t>(static_cast<double>(head_dim) * std::min(share, 2.0));
  if (width > head_dim || width % 2 != 0) {
    config.refuse(defaults.share_key,
                  fmt::format("it must leave an even part of a head's {} elements to rotate", head_dim));
  }
  return width;
}

}  // namespace

Config rope_settings(const Config& config) {
  return config.object(config.has("rope_scaling") ? "rope_scaling" : "rope_parameters");
}

void set_rope(const Config& config, const Config& rope, const RopeDefaults& defaults, size_t positions,
              BlockSpec& block) {
  const auto theta =
      static_cast<float>(positive(rope, "rope_theta", positive(config, defaults.theta_key, defaults.theta)));
  const std::string type_key = rope.has("rope_type") ? "rope_type" : "type";
  // `transformers` writes both spellings.
  rope.pass_over("type");
  std::string type = rope.text(type_key, "default");
  if (defaults.may_be_proportional && type == "proportional") return set_proportional_rope(rope, theta, block);
  if (defaults.as_phi3 && (type == "su" || type == "yarn")) type = "longrope";
  if (std::ranges::count(std::array{"default", "linear", "llama3", "yarn", "longrope"}, type) == 0) {
    rope.refuse(type_key,
                "only default, linear, llama3, yarn and longrope are implemented, and Gemma 4's proportional");
  }
  const size_t width = rotated_width(config, rope, defaults, block.attention_shape.head_dim);
  const auto first_context = [&] {
    constexpr const char* kKey = "original_max_position_embeddings";
    const size_t own = rope.size(kKey, positions);
    // Llama 3's is only ever beside its factors.
    return static_cast<double>(type == "llama3" ? own : config.size(kKey, defaults.as_phi3 ? 4096 : own));
  };

  block.rope_origin = {theta};
  if (type == "linear") block.rope_origin = {theta, RopeOrigin::Scaling::kLinear, positive(rope, "factor")};
  if (type == "llama3") block.rope_origin.scaling = RopeOrigin::Scaling::kLlama3;
  if (type == "longrope") block.rope_origin.scaling = RopeOrigin::Scaling::kLongRope;
  block.rope_frequencies.resize(width / 2);
  for (size_t index = 0; index < width / 2; ++index) {
    double frequency = 1 / std::pow(theta, static_cast<float>(2 * index) / static_cast<float>(width));
    if (type == "linear") frequency /= positive(rope, "factor");
    if (type == "llama3") frequency *= llama3_factor(rope, frequency, first_context());
    block.rope_frequencies[index] = static_cast<float>(frequency);
  }
  if (type != "yarn" && type != "longrope") return;
  const double context = first_context();
  const double factor = positive(rope, "factor", static_cast<double>(positions) / context);
  if (type == "yarn") return stretch_by_yarn(rope, theta, context, factor, block);
  block.long_rope_frequencies = slowed_by_list(rope, "long_factor", block.rope_frequencies);
  block.rope_frequencies = slowed_by_list(rope, "short_factor", block.rope_frequencies);
  block.long_rope_after = static_cast<size_t>(context);
  const double usual = factor > 1 ? std::sqrt(1 + std::log(factor) / std::log(context)) : 1;
  block.rope_scale = static_cast<float>(rope.number("attention_factor", usual));
}

void set_ropes_by_type(const Config& config, const std::vector<bool>& slides, const RopeDefaults& full,
                       const RopeDefaults& sliding, ModelSpec& spec) {
  const Config all = config.object("rope_parameters");
  for (const bool slide : {false, true}) {
    const Config own = all.object(slide ? "sliding_attention" : "full_attention");
    // The older spelling scales only the full blocks.
    const Config rope = !slide && config.has("rope_scaling") ? config.object("rope_scaling") : own;
    BlockSpec unused = spec.default_block;
    set_rope(config, rope, slide ? sliding : full, spec.positions, unused);
    for (size_t block = 0; block < spec.blocks; ++block) {
      if (slides[block] == slide) set_rope(config, rope, slide ? sliding : full, spec.positions, spec.vary(block));
    }
  }
}

}  // namespace stagecoach
