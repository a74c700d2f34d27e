#pragma once

#include "formats/model_source.h"

namespace stagecoach {

// Reading the model card in a folder, which may be ours.

inline constexpr std::string_view kCardFile = "README.md";
/// The card's name in a folder whose README.md someone else wrote or edited.
inline constexpr std::string_view kSecondCardFile = "README.stagecoach.md";

/// Whether `text` is a card that a run wrote, with nothing added but table rows.
bool is_generated_card(std::string_view text);

/// The step whose weights `folder` holds, if it has our card.
std::optional<size_t> step_in_card(const fs::path& folder);

/// The card of the folder that `source` was read from, as an export passes it on: without the lines in which `peft`,
/// TRL and cards of format 2 name a local base.
std::string card_to_pass_on(std::string card, const ModelSource& source);

}  // namespace stagecoach
