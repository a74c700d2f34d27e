#pragma once

#include <map>

#include "formats/gguf/vocabulary.h"

// Ollama takes a Go template, which is made here from what the model's own writes around some turns. From 0.30 on it
// runs the GGUF file's Jinja instead, if there is no Go template or if the Jinja also writes tools or reasoning.

namespace stagecoach {

/// For the GGUF file named `file` in the same folder. `sampling` is as `served_sampling` gives it.
std::string modelfile_for(const std::string& file, const TextSource& source, const ServedVocabulary& vocabulary,
                          std::map<std::string, double> sampling, std::vector<std::string>& warnings);

/// Whether a Modelfile can have this between quotes. It has no escapes, and drops what is not printable.
bool fits_in_modelfile(std::string_view text);

}  // namespace stagecoach
