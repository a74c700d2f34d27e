#pragma once

#include "base/error.h"
#include "formats/gguf/writer.h"

namespace stagecoach {

/// What the parts of an export gather before anything is written.
struct GgufDraft {
  GgufKeys keys;
  /// Each way in which a server will differ from Stagecoach.
  std::vector<std::string> warnings;
};

/// Ends an export that llama.cpp would read as another model. `what` names the setting or the token.
[[noreturn]] inline void refuse_gguf(std::string_view what, std::string_view reason,
                                     std::string_view remedy = "Use --format hf.") {
  throw InputError("--format gguf cannot hold this model's {}: {}. {}", what, reason, remedy);
}

}  // namespace stagecoach
