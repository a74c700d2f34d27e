#pragma once

#include "formats/model_source.h"
#include "train/saving/manifest.h"

namespace stagecoach {

inline constexpr std::string_view kCardFile = "README.md";
/// The card's name in a folder whose README.md someone else wrote or edited.
inline constexpr std::string_view kSecondCardFile = "README.stagecoach.md";

/// For the weights of `step`, or their adapter: the base, the settings, the data's hash and size, and the results. A
/// folder may be published, so it has none of the data's text, and no path.
std::string model_card(const RunState& state, const History& history, size_t step, bool adapter);

/// Whether `text` is such a card, with nothing added but table rows.
bool is_generated_card(std::string_view text);

/// The step whose weights `folder` holds, if it has our card.
std::optional<size_t> step_in_card(const fs::path& folder);

/// The card of the folder that `source` was read from, as an export passes it on: without the lines in which `peft`,
/// TRL and cards of format 2 name a local base.
std::string card_to_pass_on(std::string card, const ModelSource& source);

}  // namespace stagecoach
