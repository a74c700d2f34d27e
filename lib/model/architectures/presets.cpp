#include "model/architectures/presets.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace stagecoach {
namespace {

struct Preset {
  std::string_view name;
  size_t width;
  size_t blocks;
  size_t heads;
  size_t positions;
};

constexpr std::array<Preset, 5> kPresets{{{"gpt-tiny", 128, 4, 4, 256},
                                          {"gpt-small", 384, 6, 6, 256},
                                          {"gpt-medium", 768, 12, 12, 1024},
                                          {"llama-tiny", 128, 4, 4, 2048},
                                          {"llama-small", 384, 8, 6, 2048}}};

std::string config_of(const Preset& preset) {
  const std::string shape =
      preset.name.starts_with("gpt")
          ? fmt::format(R"("model_type": "gpt2", "n_embd": {}, "n_layer": {}, "n_head": {}, "n_positions": {})",
                        preset.width, preset.blocks, preset.heads, preset.positions)
          : fmt::format(
                R"("model_type": "llama", "hidden_size": {}, "num_hidden_layers": {}, "num_attention_heads": {}, )"
                R"("num_key_value_heads": 2, "intermediate_size": {}, "max_position_embeddings": {})",
                preset.width, preset.blocks, preset.heads, 3 * preset.width, preset.positions);
  return "{" + shape +
         R"(, "vocab_size": 256, "tie_word_embeddings": true, "bos_token_id": null, "eos_token_id": null})";
}

}  // namespace

std::vector<std::string> preset_names() {
  std::vector<std::string> names;
  names.reserve(kPresets.size());
  for (const Preset& preset : kPresets) names.emplace_back(preset.name);
  return names;
}

std::optional<std::string> preset_config(std::string_view name) {
  const auto* const preset = std::ranges::find(kPresets, name, &Preset::name);
  return preset == kPresets.end() ? std::nullopt : std::optional(config_of(*preset));
}

}  // namespace stagecoach
