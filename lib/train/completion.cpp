#include "train/completion.h"

#include "base/error.h"
#include "base/machine.h"
#include "base/units.h"
#include "model/files/model_description.h"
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

Completer::Completer(const ModelSource& source, CompletionSettings settings)
    : source_(source),
      settings_(settings),
      tokenizer_(Tokenizer::load(source.folder, source.spec.vocab_size)),
      model_(source.spec, {.positions = std::min(source.most_positions(), 32 * kKiB),
                           .training = false,
                           .frozen_dtype = source.frozen_dtype(),
                           .precision = settings.precision,
                           .base_bits = settings.base_bits}),
      stop_tokens_(stop_tokens(source)) {
  source.check(model_);
  const size_t bytes = model_.sum_over_parameters([](const Parameter& one) { return one.held_bytes(); });
  if (bytes > host_memory_bytes()) {
    throw InputError("{} takes {}, but this host has {}, and generating needs the whole model in one process.{}",
                     source.name, format_bytes(bytes), format_bytes(host_memory_bytes()),
                     settings.base_bits == 4 ? "" : " --base-bits 4 makes it smaller.");
  }
  // Packing holds a weight twice for a moment.
  const bool roomy = bytes < host_memory_bytes() / 2;
  const Threads threads(settings.threads);
  for (const auto& layer : model_.layers()) {
    source.load(*layer, {threads, &weights_}, settings.seed);
    if (roomy) layer->pack({threads, &activations_}, &weights_);
  }
  weights_.trim();
  activations_.trim();
}

bool Completer::continue_text(std::string_view prompt, Sink sink) {
  std::vector<Token> tokens = tokenizer_.encode_prompt(prompt);
  // With nothing to continue, start as after the end of a document.
  if (tokens.empty()) {
    tokens = tokenizer_.end_of_text() ? std::vector{tokenizer_.end_of_text().value_or(0)} : tokenizer_.encode("\n");
  }
  return generate(tokens, "", sink);
}

bool Completer::reply(const ChatTemplate& chat, std::span<const Message> messages, Sink sink) {
  // SentencePiece's space after the header is no part of the answer.
  bool at_start = tokenizer_.adds_first_space();
  return generate(tokenizer_.encode(chat.prompt(messages)), chat.end_of_turn(), [&](std::string_view text) {
    if (!text.empty() && std::exchange(at_start, false) && text[0] == ' ') text.remove_prefix(1);
    sink(text);
  });
}

bool Completer::generate(const std::vector<Token>& prompt, const std::string& stop_text, Sink sink) {
  const size_t positions = model_.options().positions;
  if (prompt.size() > positions) {
    throw InputError("--prompt has {} tokens, but {} can take {}. Shorten it.", prompt.size(), source_.name, positions);
  }
  const size_t count = std::min(settings_.max_tokens, positions + 1 - prompt.size());
  Generator generator(model_, {Threads(settings_.threads), &activations_});
  const RandomKey key = RandomKey(settings_.seed).with("sampling");
  std::vector<Token> next = prompt;
  // Text is held back while it may be the start of the stop text, which can span several tokens.
  std::string held;
  bool stopped = false;
  for (size_t made = 0; made < count && !stopped; ++made) {
    next = {choose_token(generator.feed(next).floats(), settings_.sampling, key.uniform(draws_++))};
    stopped = std::ranges::count(stop_tokens_, next[0]) > 0;
    if (!stopped) held += tokenizer_.decode(next[0]);
    if (const size_t at = held.find(stop_text); !stop_text.empty() && at != std::string::npos) {
      held.resize(at);
      stopped = true;
    }
    const size_t sure = held.size() - overlap(held, stop_text);
    sink(std::string_view(held).substr(0, sure));
    held.erase(0, sure);
  }
  sink(held);
  return stopped || count == settings_.max_tokens;
}

}  // namespace stagecoach
