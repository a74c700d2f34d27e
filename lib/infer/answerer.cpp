#include "infer/answerer.h"

#include <array>

#include "base/error.h"
#include "base/machine.h"
#include "base/terminal.h"
#include "base/units.h"
#include "infer/sampling.h"

namespace stagecoach {
namespace {

/// For the pool's last huge page, and the heap's growth.
constexpr size_t kSlackBytes = 4 * kMiB;

/// How much of the end of `text` could be the start of `marker`.
size_t overlap(std::string_view text, std::string_view marker) {
  size_t length = std::min(text.size(), marker.size());
  while (!text.ends_with(marker.substr(0, length))) --length;
  return length;
}

}  // namespace

Answerer::Answerer(WholeModel& whole, const GenerationSettings& settings, size_t piece, std::string end_of_turn)
    : whole_(whole),
      settings_(settings),
      piece_(piece),
      generator_(whole.model, whole.workspace(), piece),
      end_of_turn_(std::move(end_of_turn)) {}

void Answerer::expect(const PromptOutline& prompts) {
  Continuation probe;
  probe.append(std::array{Token{0}});
  generator_.next_logits(std::array{&probe});
  bytes_of_one_token_ = probe.memory_bytes();
  const size_t budget = whole_.budget_bytes;
  const size_t taken = resident_bytes() + prompts.held_bytes + kSlackBytes;
  const size_t longest = expected_bytes(prompts.longest);
  if (const size_t needed = taken + longest + longest / 4; needed > budget) {
    throw InputError(
        "the model, the records and the longest prompt, of {}, take about {}, but --memory-budget is {}. Raise it, or "
        "lower --max-tokens.",
        plural(prompts.longest, "token"), format_bytes(needed), format_bytes(budget));
  }
  whole_.activations.set_resident_limit(budget - taken);
  // Half is left for the activations, and for the gaps that growing caches leave.
  room_bytes_ = (budget - taken) / 2;

  // Each prompt gets a copy of the shared start.
  if (2 * longest > room_bytes_) return;
  // It is whole pieces, so that the cuts never move.
  shared_.append(prompts.shared.first(prompts.shared.size() / piece_ * piece_));
  if (shared_.length() > 0) generator_.next_logits(std::array{&shared_});
  room_bytes_ -= std::min(room_bytes_, shared_.memory_bytes());
}

size_t Answerer::expected_bytes(size_t prompt_tokens) const {
  const ModelSpec& spec = whole_.model.spec();
  const size_t length = std::min(prompt_tokens + settings_.max_tokens, whole_.model.options().positions);
  size_t bytes = bytes_of_one_token_ + float_bytes(1, spec.vocab_size);
  for (size_t block = 0; block < spec.blocks; ++block) {
    const AttentionShape& sizes = spec.block(block).attention_shape;
    bytes += float_bytes(length + length / 4, 2 * sizes.kv_heads * sizes.head_dim);
  }
  return bytes;
}

std::vector<Answer> Answerer::answer(std::span<const Prompt> prompts, Sink sink) {
  std::vector<Answer> answers(prompts.size());
  for (size_t first = 0, end = 0; first < prompts.size(); first = end) {
    size_t bytes = expected_bytes(prompts[end++].tokens.size());
    while (end < prompts.size() && (bytes += expected_bytes(prompts[end].tokens.size())) <= room_bytes_) ++end;
    answer_together(prompts, {first, end}, answers, sink);
  }
  return answers;
}

bool Answerer::extend(PromptKind kind, Token token, Progress& progress, std::string& text) const {
  const Tokenizer& tokenizer = whole_.tokenizer;
  if (std::ranges::count(whole_.stop_tokens, token) > 0) return true;
  if (kind != PromptKind::kText && token == tokenizer.end_of_text()) return true;
  const size_t searched = text.size() - std::min(text.size(), end_of_turn_.size());
  text += tokenizer.decode(token);
  if (kind != PromptKind::kChat || text.empty()) return false;

  // SentencePiece's space after the header is no part of the answer.
  if (!std::exchange(progress.has_text, true) && tokenizer.adds_first_space() && text[0] == ' ') text.erase(0, 1);
  const size_t end = end_of_turn_.empty() ? std::string::npos : text.find(end_of_turn_, searched);
  if (end != std::string::npos) text.resize(end);
  return end != std::string::npos;
}

size_t Answerer::settled_bytes(PromptKind kind, std::string_view text) const {
  // The end of a turn, and a character, can each span several tokens.
  return text.size() - std::max(kind == PromptKind::kChat ? overlap(text, end_of_turn_) : 0, incomplete_tail(text));
}

void Answerer::answer_together(std::span<const Prompt> prompts, Range some, std::span<Answer> answers, Sink sink) {
  std::vector<Progress> open;
  for (size_t index = some.begin; index < some.end && settings_.max_tokens > 0; ++index) {
    open.push_back({index, shared_});
    open.back().sequence.append(prompts[index].tokens.subspan(shared_.length()));
  }
  for (size_t made = 0; !open.empty(); ++made) {
    std::vector<Continuation*> running(open.size());
    std::ranges::transform(open, running.begin(), [](Progress& one) { return &one.sequence; });
    const Tensor logits = generator_.next_logits(running);
    std::vector<Token> tokens(open.size());
    whole_.threads.for_each(open.size(), [&](size_t row, size_t) {
      const Prompt& prompt = prompts[open[row].index];
      tokens[row] = choose_token({logits.matrix().row(row), logits.cols()}, settings_.sampling,
                                 prompt.key.uniform(prompt.first_draw + made));
    });

    std::vector<Progress> still_open;
    for (size_t row = 0; row < open.size(); ++row) {
      Progress& progress = open[row];
      const PromptKind kind = prompts[progress.index].kind;
      Answer& answer = answers[progress.index];
      const bool stopped = extend(kind, tokens[row], progress, answer.text);
      const bool all_made = ++answer.tokens == settings_.max_tokens;
      const bool ended = stopped || all_made || progress.sequence.length() == whole_.model.options().positions;
      const std::string_view fresh = std::string_view(answer.text).substr(progress.shown);
      const size_t settled = ended ? fresh.size() : settled_bytes(kind, fresh);
      sink(progress.index, fresh.substr(0, settled));
      progress.shown += settled;
      if (ended) {
        answer.finish = stopped ? FinishReason::kStop : all_made ? FinishReason::kMaxTokens : FinishReason::kPositions;
        continue;
      }
      progress.sequence.append(std::span(tokens).subspan(row, 1));
      still_open.push_back(std::move(progress));
    }
    open = std::move(still_open);
  }
}

}  // namespace stagecoach
