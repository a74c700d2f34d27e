#pragma once

#include "formats/gguf/vocabulary.h"

namespace stagecoach {

/// The prompt for a chat of ordinary words, with a turn of each kind that the template takes.
std::string sample_chat(const ChatTemplate& chat);

/// Whether a server's chats are to be the plain prompts that the model was trained on.
inline bool serves_plain_prompts(const TextSource& text) {
  return text.framing.answers_prompts() && text.framing.chat == false;
}
/// The model's chat template with its framing built in, unless it has none or `serves_plain_prompts`.
std::optional<ChatTemplate> served_template(const TextSource& text);

/// Adds the model's chat templates, so written that llama.cpp makes of them what Stagecoach does.
void describe_gguf_chat(const TextSource& text, const ServedVocabulary& vocabulary, GgufKeys& keys);

}  // namespace stagecoach
