#include "plan/request.h"

namespace stagecoach {

std::vector<RankLimits> pipeline_limits(const std::vector<RankResources>& ranks, const Mesh& mesh) {
  std::vector<RankLimits> limits(mesh.positions(), {SIZE_MAX, SIZE_MAX});
  for (size_t rank = 0; rank < ranks.size(); ++rank) {
    RankLimits& least = limits[mesh.position_of(rank)];
    least = {std::min(least.budget_bytes, ranks[rank].budget_bytes), std::min(least.threads, ranks[rank].threads), 0,
             least.has_amx || ranks[rank].engine == Engine::kOneDnn};
  }
  return limits;
}

}  // namespace stagecoach
