#pragma once

#include "plan/memory_model.h"
#include "schedules/simulator.h"

namespace stagecoach {

/// What the rank's work does not hide of the replicas' exchange. The gradients leave as the backward finishes them, so
/// the sum may end after the timeline does. The weights arrive in the order of their use, and a forward may wait for
/// them.
double replica_waits(const Model& model, const PlanRequest& request, const LayerNeeds& needs, const Layout& layout,
                     const Timeline& timeline, size_t rank);

}  // namespace stagecoach
