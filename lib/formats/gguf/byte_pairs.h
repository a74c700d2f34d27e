#pragma once

#include "formats/gguf/draft.h"
#include "text/tokenizer_files.h"

// Byte-level BPE. llama.cpp takes its merges as they are, but knows a pre-tokenizer only by name.

namespace stagecoach {

/// Adds the keys of this kind of tokenizer. Throws an `InputError` if no name of llama.cpp's splits text as it does.
void describe_byte_pairs(const TokenizerSpec& spec, GgufDraft& draft);

/// A model's tokenizer if it has no file: a token for each byte, and no merges.
TokenizerSpec byte_tokenizer_spec();

}  // namespace stagecoach
