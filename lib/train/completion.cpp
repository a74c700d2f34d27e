#include "train/completion.h"

#include "base/error.h"
#include "base/terminal.h"
#include "model/generator.h"

namespace stagecoach {
namespace {

/// How much of the end of `text` could be the start of `marker`.
size_t overlap(std::string_view text, std::string_view marker) {
  size_t length = std::min(text.size(), marker.size());
  while (!text.ends_with(marker.substr(0, length))) --length;
  return length;
}

}  // namespace

bool Completer::continue_text(std::string_view prompt, Sink sink) {
  std::vector<Token> tokens = whole_.tokenizer.encode_prompt(prompt);
  // With nothing to continue, start as after the end of a document.
  if (tokens.empty()) {
    tokens = whole_.tokenizer.end_of_text() ? std::vector{whole_.tokenizer.end_of_text().value_or(0)}
                                            : whole_.tokenizer.encode("\n");
  }
  return generate(tokens, "", sink);
}

bool Completer::reply(const ChatTemplate& chat, std::span<const Message> messages, Sink sink) {
  // SentencePiece's space after the header is no part of the answer.
  bool at_start = whole_.tokenizer.adds_first_space();
  return generate(whole_.tokenizer.encode(chat.prompt(messages)), chat.end_of_turn(), [&](std::string_view text) {
    if (!text.empty() && std::exchange(at_start, false) && text[0] == ' ') text.remove_prefix(1);
    sink(text);
  });
}

bool Completer::generate(const std::vector<Token>& prompt, const std::string& stop_text, Sink sink) {
  const size_t positions = whole_.model.options().positions;
  if (prompt.size() > positions) {
    throw InputError("--prompt has {} tokens, but {} can take {}. Shorten it.", prompt.size(), whole_.source.name,
                     positions);
  }
  const size_t count = std::min(whole_.settings.max_tokens, positions + 1 - prompt.size());
  Generator generator(whole_.model, whole_.workspace());
  const RandomKey key = RandomKey(whole_.settings.seed).with("sampling");
  std::vector<Token> next = prompt;
  // Text is held back while it may be the start of the stop text or of a character, which can span several tokens.
  std::string held;
  bool stopped = false;
  for (size_t made = 0; made < count && !stopped; ++made) {
    next = {choose_token(generator.feed(next).floats(), whole_.settings.sampling, key.uniform(draws_++))};
    stopped = std::ranges::count(whole_.stop_tokens, next[0]) > 0;
    if (!stopped) held += whole_.tokenizer.decode(next[0]);
    if (const size_t at = held.find(stop_text); !stop_text.empty() && at != std::string::npos) {
      held.resize(at);
      stopped = true;
    }
    const size_t sure = held.size() - std::max(overlap(held, stop_text), incomplete_tail(held));
    sink(std::string_view(held).substr(0, sure));
    held.erase(0, sure);
  }
  sink(held);
  return stopped || count == whole_.settings.max_tokens;
}

}  // namespace stagecoach
