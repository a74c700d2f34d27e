#include <fmt/core.h>

#include "model/architectures/architectures.h"

namespace stagecoach {

std::optional<size_t> sliding_window(const Config& config, std::optional<size_t> fallback) {
  if (config.has("sliding_window")) return config.size("sliding_window", 0, size_t{1} << 40);
  return config.mentions("sliding_window") ? std::nullopt : fallback;
}

std::vector<bool> blocks_of_type(const Config& config, size_t blocks, std::string_view type,
                                 FunctionRef<bool(size_t)> usually) {
  const std::vector<std::string> listed = config.items("layer_types");
  for (const std::string& one : listed) {
    if (one != "full_attention" && one != type) {
      config.refuse("layer_types", fmt::format("this architecture has only full_attention and {}", type));
    }
    if (one == type && listed.size() < blocks) config.refuse("layer_types", fmt::format("there are {} blocks", blocks));
  }
  std::vector<bool> chosen(blocks);
  for (size_t block = 0; block < blocks; ++block) {
    chosen[block] = listed.empty() ? usually(block) : block < listed.size() && listed[block] == type;
  }
  return chosen;
}

void set_windows(ModelSpec& spec, std::optional<size_t> window, const std::vector<bool>& slides) {
  if (!window || std::ranges::count(slides, true) == 0) return;
  spec.default_block.sliding_window = window;
  for (size_t block = 0; block < spec.blocks; ++block) {
    spec.vary(block).sliding_window = slides[block] ? window : std::nullopt;
  }
}

}  // namespace stagecoach
