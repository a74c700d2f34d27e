#pragma once

#include "formats/gguf/vocabulary.h"

// Ollama runs no Jinja. It takes a Go template, which is made here from what the model's own writes around some turns.

namespace stagecoach {

/// For the GGUF file named `file` in the same folder. Nothing, and a warning, if no Go template would serve.
std::optional<std::string> modelfile_for(const std::string& file, const std::optional<ChatTemplate>& chat,
                                         const ServedVocabulary& vocabulary, std::vector<std::string>& warnings);

/// Whether a Modelfile can have this between quotes. It has no escapes, and drops what is not printable.
bool fits_in_modelfile(std::string_view text);

}  // namespace stagecoach
