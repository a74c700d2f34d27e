#pragma once

#include "formats/gguf/draft.h"
#include "text/tokenizer_files.h"

// SentencePiece's kind of BPE. llama.cpp has no merges for it: it joins the two neighbours that together spell the
// token with the highest score.

namespace stagecoach {

/// Adds the keys of this kind of tokenizer. `tokens` has each id's text, and `chat` is a chat's text, or empty.
/// Throws an `InputError` if llama.cpp would give other ids.
void describe_pieces(const TokenizerSpec& spec, std::span<const std::string> tokens, std::string_view chat,
                     GgufDraft& draft);

/// Such as "<0x0A>".
inline std::string byte_piece(int byte) { return fmt::format("<0x{:02X}>", byte); }

}  // namespace stagecoach
