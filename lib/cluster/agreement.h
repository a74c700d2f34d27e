#pragma once

#include "base/option.h"
#include "comm/world.h"

// Checks that the ranks are about to do the same job. A rank that differs from rank 0 throws an `InputError`.

namespace stagecoach {

/// `what` names the thing that `mine` describes.
void require_same(World& world, std::string_view what, const std::string& mine);

/// The version, the architecture, and each option as far as its `AcrossRanks` asks.
void require_same_options(World& world, const GivenOptions& given, const OptionsByName& options);

/// Only rank 0 reads data, so the others need not have the files. But one that has other contents shows
/// that the hosts were not prepared as their user believes.
void require_same_data(World& world, std::span<const fs::path> files, std::string_view flag);

}  // namespace stagecoach
