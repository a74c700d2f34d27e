#pragma once

#include "formats/gguf/draft.h"
#include "text/tokenizer_files.h"

// The tokenizers of encoders. Each adds its keys, or throws an `InputError` if llama.cpp would give other ids.

namespace stagecoach {

/// Also respells `tokens` as llama.cpp has them: it marks the start of a word, and not its continuation.
void describe_word_pieces(const TokenizerSpec& spec, std::span<std::string> tokens, GgufDraft& draft);

void describe_unigram(const TokenizerSpec& spec, size_t vocab_size, GgufDraft& draft);

}  // namespace stagecoach
