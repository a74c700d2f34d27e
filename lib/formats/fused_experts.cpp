#include "formats/fused_experts.h"

#include "base/strings.h"
#include "base/units.h"
#include "model/options.h"

namespace stagecoach {

std::optional<FusedPart> fused_part_of(const std::string& tensor) {
  constexpr std::string_view kExperts = ".experts.";
  const size_t at = tensor.rfind(kExperts);
  if (at == std::string::npos) return std::nullopt;
  const std::vector<std::string_view> rest = split(std::string_view(tensor).substr(at + kExperts.size()), '.');
  const std::optional<size_t> expert = parse_count(rest[0]);
  if (!expert || rest.size() != 3 || (rest[2] != "weight" && rest[2] != "bias")) return std::nullopt;
  const bool down = rest[1] == kExpertsDown || rest[1] == "w2";
  const std::string name = beside_fused_experts(tensor.substr(0, at + kExperts.size()))
                               .append(down ? kExpertsDown : kExpertsGateUp)
                               .append(rest[2] == "bias" ? "_bias" : "");
  if (down || rest[1] == kExpertsGateUp) return FusedPart{name, *expert};
  return FusedPart{name, *expert, rest[1] == "up_proj" || rest[1] == "w3" ? 1U : 0U, 2};
}

std::string beside_fused_experts(const std::string& name) { return replace_all(name, ".block_sparse_moe.", ".mlp."); }

}  // namespace stagecoach
