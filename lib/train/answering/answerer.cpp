#include "train/answering/answerer.h"

#include <array>
#include <numeric>

#include "base/error.h"
#include "base/machine.h"
#include "base/units.h"

namespace stagecoach {
namespace {

/// Prompts are fed in pieces of this length, and the shared start is whole pieces, so the cuts never move.
constexpr size_t kPromptPiece = 16;
/// For the pool's last huge page, and the heap's growth.
constexpr size_t kSlackBytes = 4 * kMiB;

}  // namespace

Answerer::Answerer(const ModelSource& source, const CompletionSettings& settings, const PromptOutline& prompts,
                   std::string end_of_turn)
    : whole_(source, settings),
      generator_(whole_.model, whole_.workspace(), kPromptPiece),
      end_of_turn_(std::move(end_of_turn)) {
  // Examples are trained to end with it.
  if (const std::optional<Token> end = whole_.tokenizer.end_of_text()) whole_.stop_tokens.push_back(*end);
  Continuation probe;
  probe.append(std::array{Token{0}});
  generator_.next_logits(std::array{&probe});
  bytes_of_one_token_ = probe.memory_bytes();
  const size_t budget = settings.budget_bytes > 0 ? settings.budget_bytes : host_memory_bytes();
  const size_t taken = resident_bytes() + prompts.held_bytes + kSlackBytes;
  const size_t longest = expected_bytes(prompts.longest);
  if (const size_t needed = taken + longest + longest / 4; needed > budget) {
    throw InputError(
        "the model, the records and the longest prompt, of {}, take about {}, but --memory-budget is {}. Raise it, or "
        "lower "
        "--max-tokens.",
        plural(prompts.longest, "token"), format_bytes(needed), format_bytes(budget));
  }
  whole_.activations.set_resident_limit(budget - taken);
  // Half is left for the activations, and for the gaps that growing caches leave.
  room_bytes_ = (budget - taken) / 2;

  // Each prompt gets a copy of the shared start.
  if (2 * longest > room_bytes_) return;
  shared_.append(prompts.shared.first(prompts.shared.size() / kPromptPiece * kPromptPiece));
  if (shared_.length() > 0) generator_.next_logits(std::array{&shared_});
  room_bytes_ -= std::min(room_bytes_, shared_.memory_bytes());
}

size_t Answerer::expected_bytes(size_t prompt_tokens) const {
  const ModelSpec& spec = whole_.model.spec();
  const size_t length = std::min(prompt_tokens + whole_.settings.max_tokens, whole_.model.options().positions);
  size_t bytes = bytes_of_one_token_ + float_bytes(1, spec.vocab_size);
  for (size_t block = 0; block < spec.blocks; ++block) {
    const AttentionShape& sizes = spec.block(block).attention_shape;
    bytes += float_bytes(length + length / 4, 2 * sizes.kv_heads * sizes.head_dim);
  }
  return bytes;
}

std::vector<Answer> Answerer::answer(std::span<const Prompt> prompts) {
  std::vector<Answer> answers(prompts.size());
  for (size_t first = 0, end = 0; first < prompts.size(); first = end) {
    size_t bytes = expected_bytes(prompts[end++].tokens.size());
    while (end < prompts.size() && (bytes += expected_bytes(prompts[end].tokens.size())) <= room_bytes_) ++end;
    answer_together(prompts.subspan(first, end - first), std::span(answers).subspan(first, end - first));
  }
  return answers;
}

bool Answerer::extend(const Prompt& prompt, Token token, std::string& text) const {
  if (std::ranges::count(whole_.stop_tokens, token) > 0) return true;
  const size_t searched = text.size() - std::min(text.size(), end_of_turn_.size());
  text += whole_.tokenizer.decode(token);
  const size_t end = prompt.chat && !end_of_turn_.empty() ? text.find(end_of_turn_, searched) : std::string::npos;
  if (end != std::string::npos) text.resize(end);
  return end != std::string::npos;
}

void Answerer::answer_together(std::span<const Prompt> prompts, std::span<Answer> answers) {
  const CompletionSettings& settings = whole_.settings;
  const RandomKey key = RandomKey(settings.seed).with("sampling");
  std::vector<Continuation> sequences(prompts.size(), shared_);
  std::vector<size_t> open(prompts.size());
  std::iota(open.begin(), open.end(), 0);
  for (const size_t index : open) sequences[index].append(prompts[index].tokens.subspan(shared_.length()));

  for (size_t made = 0; made < settings.max_tokens && !open.empty(); ++made) {
    std::vector<Continuation*> running(open.size());
    std::ranges::transform(open, running.begin(), [&](size_t index) { return &sequences[index]; });
    const Tensor logits = generator_.next_logits(running);
    std::vector<Token> tokens(open.size());
    whole_.workspace().threads.for_each(open.size(), [&](size_t row, size_t) {
      tokens[row] = choose_token({logits.matrix().row(row), logits.cols()}, settings.sampling,
                                 key.with(prompts[open[row]].number).uniform(made));
    });
    std::vector<size_t> still_open;
    for (size_t row = 0; row < open.size(); ++row) {
      const size_t index = open[row];
      answers[index].cut = !extend(prompts[index], tokens[row], answers[index].text);
      if (answers[index].cut && running[row]->length() < whole_.model.options().positions) {
        running[row]->append(std::span(tokens).subspan(row, 1));
        still_open.push_back(index);
      } else {
        sequences[index] = {};
      }
    }
    open = std::move(still_open);
  }
  // SentencePiece's space after the header is no part of the answer.
  for (size_t index = 0; index < prompts.size() && whole_.tokenizer.adds_first_space(); ++index) {
    if (prompts[index].chat && answers[index].text.starts_with(' ')) answers[index].text.erase(0, 1);
  }
}

}  // namespace stagecoach
