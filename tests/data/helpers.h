#pragma once

#include <string>
#include <vector>

#include "base/error.h"
#include "base/random.h"
#include "base/strings.h"
#include "data/dataset.h"
#include "data/token_stream.h"
#include "support/scratch.h"

namespace stagecoach::test {

using Ids = std::vector<Token>;

/// The size and special tokens of tests/fixtures/tokenizers/chat.
inline constexpr size_t kChatVocab = 320;
inline constexpr Token kEndOfText = 0;
inline constexpr Token kEndOfTurn = 2;

inline fs::path tokenizer_folder(std::string_view name) { return fixture("tokenizers") / name; }

inline DataOptions byte_options(std::vector<fs::path> files, size_t seq_len = 4) {
  return {.files = std::move(files), .model_folder = {}, .vocab_size = 256, .seq_len = seq_len};
}

inline DataOptions chat_options(std::vector<fs::path> files, size_t seq_len = 256) {
  return {std::move(files), tokenizer_folder("chat"), kChatVocab, seq_len};
}

inline Ids all_ids(const DataOptions& options, size_t threads = 1) {
  Ids ids;
  for_each_token(options, Threads(threads),
                 [&](std::span<const Token> piece) { ids.insert(ids.end(), piece.begin(), piece.end()); });
  return ids;
}

inline Ids joined(const std::vector<Ids>& pieces) {
  Ids ids;
  for (const Ids& piece : pieces) ids.insert(ids.end(), piece.begin(), piece.end());
  return ids;
}

inline Sample sample_at(const Dataset& dataset, size_t index) {
  Sample sample;
  dataset.read(index, sample);
  return sample;
}

/// The message of the `InputError` with which the data is refused.
inline std::string refusal(const DataOptions& options) {
  return message_of<InputError>([&] { open_dataset(options, Threads(2)); });
}

inline std::string warnings_of(const DataOptions& options) {
  return join(open_dataset(options, Threads())->summary().warnings, "\n");
}

/// `count` of the `parts`, drawn at random and joined.
inline std::string random_text(RandomKey key, const std::vector<std::string>& parts, size_t count) {
  std::string text;
  for (size_t i = 0; i < count; ++i) text += parts[key.bits(i) % parts.size()];
  return text;
}

}  // namespace stagecoach::test
