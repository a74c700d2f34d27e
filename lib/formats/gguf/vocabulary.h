#pragma once

#include "formats/gguf/draft.h"
#include "text/chat_template.h"
#include "text/framing.h"

namespace stagecoach {

/// How a model reads and ends its texts.
struct TextSource {
  /// Where its tokenizer is.
  fs::path folder;
  size_t vocab_size = 0;
  std::vector<Token> stop_tokens{};
  Framing framing{};
  /// With the framing built in.
  std::optional<ChatTemplate> chat{};
  /// An embedding model's.
  TextRules rules{};
};

/// What a server will make of the vocabulary.
struct ServedVocabulary {
  std::string bos;
  std::string eos;
  /// It puts `bos` before every prompt.
  bool adds_bos = false;
  /// The texts that end an answer.
  std::vector<std::string> stops{};
  /// See added_tokens.h.
  bool named_phi3 = false;
};

/// Adds the tokenizer's keys. Throws an `InputError` for one with which llama.cpp would give other ids.
ServedVocabulary describe_gguf_vocabulary(const TextSource& source, GgufDraft& draft);
/// The same for an embedding model, which has its special tokens around each text.
void describe_gguf_whole_texts(const TextSource& source, GgufDraft& draft);

}  // namespace stagecoach
