#pragma once

#include "comm/world.h"
#include "model/model.h"
#include "pipeline/layout.h"

namespace stagecoach {

/// On every rank: the hash of the adapters, or else of the model's own weights, as the pipeline of the first ranks
/// holds them. It depends neither on the layout nor on the head's slices.
std::uint64_t hash_over_ranks(World& world, const Model& model, const Layout& layout, const Workspace& workspace,
                              bool adapters);

}  // namespace stagecoach
