#pragma once

#include "formats/gguf/draft.h"
#include "text/tokenizer_files.h"

// llama.cpp finds an added token wherever its text stands, and a file has no place for "lstrip", "rstrip" and the like.
// But for a model with "phi3" in its name, it takes the white space after all but three.

namespace stagecoach {

/// Whether the model should be named so. Warns of the tokens that llama.cpp would still find otherwise, and throws an
/// `InputError` if that would change `chat`, which is a chat's text, or empty.
bool check_added_tokens(const TokenizerSpec& spec, std::string_view chat, GgufDraft& draft);

}  // namespace stagecoach
