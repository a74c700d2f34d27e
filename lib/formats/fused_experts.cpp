#include "formats/fused_experts.h"

#include "base/strings.h"
#include "base/units.h"

namespace stagecoach {

std::optional<FusedPart> fused_part_of(const std::string& tensor) {
  constexpr std::string_view kExperts = ".experts.";
  const size_t at = tensor.rfind(kExperts);
  if (at == std::string::npos) return std::nullopt;
  const std::vector<std::string_view> rest = split(std::string_view(tensor).substr(at + kExperts.size()), '.');
  const std::optional<size_t> expert = parse_count(rest[0]);
  if (!expert || rest.size() != 3 || rest[2] != "weight") return std::nullopt;
  const std::string stem = beside_fused_experts(tensor.substr(0, at + kExperts.size()));
  if (rest[1] == "down_proj" || rest[1] == "w2") return FusedPart{stem + "down_proj", *expert};
  return FusedPart{stem + "gate_up_proj", *expert, rest[1] == "up_proj" || rest[1] == "w3" ? 1U : 0U, 2};
}

std::string beside_fused_experts(const std::string& name) { return replace_all(name, ".block_sparse_moe.", ".mlp."); }

}  // namespace stagecoach
