#pragma once

#include "formats/gguf/vocabulary.h"

namespace stagecoach {

/// The prompt for a chat of ordinary words, with a turn of each kind that the template takes.
std::string sample_chat(const ChatTemplate& chat);

/// Adds the model's chat templates, so written that llama.cpp makes of them what `chat` does.
void describe_gguf_chat(const fs::path& folder, const ChatTemplate& chat, const ServedVocabulary& vocabulary,
                        GgufKeys& keys);

}  // namespace stagecoach
