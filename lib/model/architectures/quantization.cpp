#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>

#include "base/units.h"
#include "kernels/quantized.h"
#include "model/architectures/architectures.h"

namespace stagecoach {
namespace {

void read_block_size(const Config& config, StoredCodes& codes) {
  constexpr const char* kKey = "weight_block_size";
  codes.block_rows = codes.block_cols = config.mentions(kKey) ? 0 : 128;
  if (!config.has(kKey)) return;
  const std::vector<std::string> sizes = config.items(kKey);
  codes.block_rows = parse_count(sizes.front()).value_or(0);
  codes.block_cols = parse_count(sizes.back()).value_or(0);
  if (sizes.size() == 2 && codes.block_rows > 0 && codes.block_cols > 0) return;
  config.refuse(kKey, "it must be two whole numbers above 0");
}

/// Whether one of the config's names or patterns, each between dots, is for that module, or for one around it.
bool names_module(const std::vector<std::string>& patterns, const std::string& module) {
  const std::string dotted = "." + module + ".";
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    // A published config has hundreds of plain names, and its model tens of thousands of tensors.
    if (pattern.find('*') == std::string::npos) return dotted.find(pattern) != std::string::npos;
    return fnmatch(("*" + pattern + "*").c_str(), dotted.c_str(), 0) == 0;
  });
}

}  // namespace

StoredCodes stored_codes(const Config& config, const ModelSpec& spec) {
  const std::string method = config.text("quant_method", "");
  if (method != "mxfp4" && method != "fp8") {
    config.refuse("quant_method", "only mxfp4 and fp8 are implemented. Use the model in BF16, and --base-bits");
  }
  StoredCodes codes{method == "fp8" ? Coding::kFp8 : Coding::kMxfp4};
  if ((codes.coding == Coding::kMxfp4) != spec.mixture.clamped || spec.transposed_weights) {
    config.refuse("quant_method", fmt::format("that is not implemented for {}", spec.architecture));
  }
  if (codes.coding == Coding::kFp8) read_block_size(config, codes);
  if (config.text("fmt", "e4m3") != "e4m3") config.refuse("fmt", "only e4m3 is implemented");
  // Activations are never quantized here, and the tensors themselves tell the rest.
  for (const char* key :
       {"activation_scheme", "act_per_tensor", "weight_per_tensor", "dequantize", "scale_fmt", "modules_to_convert"}) {
    config.pass_over(key);
  }
  std::vector<std::string> plain = config.items("modules_to_not_convert");
  std::ranges::move(config.items("ignored_layers"), std::back_inserter(plain));
  for (std::string& pattern : plain) pattern = fmt::format(".{}.", pattern);
  codes.holds = [plain, all = codes.coding == Coding::kFp8, body = spec.optional_prefix(),
                 blocks = spec.block_prefix](const std::string& bare) {
    return bare.starts_with(blocks) && (all || bare.find(".experts.") != std::string::npos) &&
           !names_module(plain, body + bare);
  };
  return codes;
}

}  // namespace stagecoach
