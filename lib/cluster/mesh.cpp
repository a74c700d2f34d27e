#include "cluster/mesh.h"

#include "base/error.h"
#include "base/units.h"

namespace stagecoach {

Mesh::Mesh(size_t ranks, size_t replicas) : replicas_(replicas), positions_(ranks / replicas) {
  if (ranks % replicas == 0) return;
  throw InputError("--replicas {} does not divide the {}. Start a multiple of {} (--ranks or mpirun -n).", replicas,
                   plural(ranks, "rank"), replicas);
}

std::vector<size_t> Mesh::peers_of(size_t rank) const {
  std::vector<size_t> peers(replicas_);
  for (size_t replica = 0; replica < replicas_; ++replica) peers[replica] = rank_at(replica, position_of(rank));
  return peers;
}

}  // namespace stagecoach
