#pragma once

#include <memory>
#include <string>
#include <vector>

#include "text/character_map.h"

namespace stagecoach {

/// One step of a tokenizer's normalizer.
struct Normalization {
  enum class Kind {
    kNfc,
    kPrepend,
    kReplace,
    /// Replaces each run of two or more spaces.
    kReplaceSpaces,
    kStripStart,
    kStripEnd,
    kCharacterMap,
    // BERT's four, in their order.
    kCleanControls,
    kSpaceIdeographs,
    kStripAccents,
    kLowercase
  };
  Kind kind;
  std::string from{};
  std::string to{};
  std::shared_ptr<const CharacterMap> map{};
};

/// Of valid UTF-8. Nothing is prepended to text that `continues` other text.
std::string normalized(std::string_view raw, const std::vector<Normalization>& steps, bool continues);

}  // namespace stagecoach
