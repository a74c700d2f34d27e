#pragma once

#include <cstdint>
#include <string_view>

#include "base/file.h"
#include "hub/progress.h"
#include "hub/settings.h"

namespace stagecoach {

/// OWNER/NAME, optionally with @REVISION. A relative path can look the same, so try it as a folder first.
bool is_hub_id(std::string_view text);

enum class HubFiles : std::uint8_t {
  kConfig,     ///< config.json only
  kTokenizer,  ///< all but the weights
  kAll,
};

/// The model's folder in the Hugging Face cache, after downloading what it lacks.
///
/// Unless `settings.refresh` is set, a cached revision stays at its commit, and a complete copy is used
/// without the network or a write: every rank, and every resumed run, sees the same files. A missing
/// model, a refused token, a model without safetensors and an offline miss are `InputError`s.
fs::path fetch_model(std::string_view id, HubFiles files, const HubSettings& settings, const HubProgress& progress);

/// For a message about a `file` that a folder of the cache lacks: a sentence, with a space before it, if the hub may
/// have that file all the same. Otherwise empty.
std::string doubt_of_absence(const fs::path& file);

}  // namespace stagecoach
