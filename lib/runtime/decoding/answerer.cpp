#include "runtime/decoding/answerer.h"

#include <array>
#include <cmath>

#include "base/error.h"
#include "base/machine.h"
#include "base/terminal.h"
#include "base/units.h"
#include "kernels/log_sum.h"
#include "runtime/decoding/sampling.h"

namespace stagecoach {
namespace {

/// For the pool's last huge page, and the heap's growth.
constexpr size_t kSlackBytes = 4 * kMiB;

}  // namespace

Answerer::Answerer(WholeModel& whole, const GenerationSettings& settings, size_t piece, AnswerForm form)
    : whole_(whole),
      settings_(settings),
      piece_(piece),
      generator_(whole.model, whole.workspace(), piece),
      form_(std::move(form)) {
  if (const size_t longest = std::max(form_.plain_labels.longest(), form_.chat_labels.longest()); longest > 0) {
    settings_.max_tokens = longest;
  }
}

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
  const size_t searched = text.size() - std::min(text.size(), form_.end_of_turn.size());
  text += tokenizer.decode(token);
  if (!is_chat(kind) || text.empty()) return false;

  // SentencePiece's space after the header is no part of the answer.
  if (!std::exchange(progress.has_text, true) && tokenizer.adds_first_space() && text[0] == ' ') text.erase(0, 1);
  const size_t end = form_.end_of_turn.empty() ? std::string::npos : text.find(form_.end_of_turn, searched);
  if (end != std::string::npos) text.resize(end);
  return end != std::string::npos;
}

size_t Answerer::settled_bytes(PromptKind kind, std::string_view text) const {
  // The end of a turn, and a character, can each span several tokens.
  return text.size() - std::max(is_chat(kind) ? overlap(text, form_.end_of_turn) : 0, incomplete_tail(text));
}

bool Answerer::take_free(const Prompt& prompt, std::span<const float> logits, Progress& progress,
                         Answer& answer) const {
  const Token token = choose_token(logits, settings_.sampling, prompt.key.uniform(prompt.first_draw + answer.tokens++));
  const bool stopped = extend(prompt.kind, token, progress, answer.text);
  progress.drawn.emplace_back(stopped ? SIZE_MAX : answer.text.size(),
                              logits[static_cast<size_t>(token)] - log_sum_exp(logits));
  if (stopped) return true;
  const bool all_made = answer.tokens == settings_.max_tokens;
  if (all_made || progress.sequence.length() == whole_.model.options().positions) {
    answer.finish = all_made ? FinishReason::kMaxTokens : FinishReason::kPositions;
    return true;
  }
  progress.sequence.append({&token, 1});
  return false;
}

bool Answerer::take_label(const Prompt& prompt, std::span<const float> logits, Progress& progress,
                          Answer& answer) const {
  const Token token =
      form_.labels_for(prompt.kind)
          .choose(progress.choice, logits, settings_.sampling, prompt.key.uniform(prompt.first_draw + answer.tokens++));
  if (progress.choice.open.size() > 1) progress.sequence.append({&token, 1});
  return follow_labels(prompt.kind, progress, answer);
}

bool Answerer::follow_labels(PromptKind kind, Progress& progress, Answer& answer) const {
  const LabelSet& labels = form_.labels_for(kind);
  if (progress.choice.open.size() == 1) {
    answer.text = labels.labels()[progress.choice.open.begin].text;
    answer.confidence = progress.choice.confidence;
    return true;
  }
  progress.sequence.append(labels.advance(progress.choice));
  if (progress.sequence.length() <= whole_.model.options().positions) return false;
  answer = {.text = "", .finish = FinishReason::kPositions, .confidence = 0};
  return true;
}

void Answerer::conclude(PromptKind kind, const Progress& progress, Answer& answer) const {
  if (progress.drawn.empty()) return;
  size_t start = 0;
  if (is_chat(kind)) {
    const ReasoningMarks::Parts parts = form_.reasoning.split(answer.text, kind == PromptKind::kReasoning);
    start = answer.text.size() - parts.answer.size();
    answer.reasoning = parts.reasoning;
    answer.text.erase(0, start);
  }
  double sum = 0;
  for (const auto& [end, log_prob] : progress.drawn) sum += start == 0 || end > start ? log_prob : 0;
  // Reasoning that was cut short gave no answer to be sure of.
  answer.confidence = start > 0 && answer.text.empty() && answer.finish != FinishReason::kStop ? 0 : std::exp(sum);
}

void Answerer::answer_together(std::span<const Prompt> prompts, Range some, std::span<Answer> answers, Sink sink) {
  const auto show = [&](Progress& progress, bool ended) {
    const PromptKind kind = prompts[progress.index].kind;
    Answer& answer = answers[progress.index];
    const std::string_view fresh = std::string_view(answer.text).substr(progress.shown);
    const size_t settled = ended ? fresh.size() : settled_bytes(kind, fresh);
    sink(progress.index, fresh.substr(0, settled));
    progress.shown += settled;
    if (ended) conclude(kind, progress, answer);
  };

  std::vector<Progress> open;
  for (size_t index = some.begin; index < some.end; ++index) {
    if (settings_.max_tokens == 0) {
      answers[index].finish = FinishReason::kMaxTokens;
      continue;
    }
    const LabelSet& labels = form_.labels_for(prompts[index].kind);
    Progress& progress = open.emplace_back(Progress{.index = index, .sequence = shared_, .choice = labels.start()});
    progress.sequence.append(prompts[index].tokens.subspan(shared_.length()));
    if (labels.empty() || !follow_labels(prompts[index].kind, progress, answers[index])) continue;
    show(progress, true);
    open.pop_back();
  }
  const auto running = [&] {
    std::vector<Continuation*> sequences(open.size());
    std::ranges::transform(open, sequences.begin(), [](Progress& one) { return &one.sequence; });
    return sequences;
  };
  generator_.feed_shared_starts(running());
  while (!open.empty()) {
    const Tensor logits = generator_.next_logits(running());
    std::vector<std::uint8_t> ended(open.size());
    whole_.threads.for_each(open.size(), [&](size_t row, size_t) {
      const Prompt& prompt = prompts[open[row].index];
      const auto take = form_.labels_for(prompt.kind).empty() ? &Answerer::take_free : &Answerer::take_label;
      ended[row] =
          (this->*take)(prompt, {logits.matrix().row(row), logits.cols()}, open[row], answers[open[row].index]) ? 1 : 0;
    });

    std::vector<Progress> still_open;
    for (size_t row = 0; row < open.size(); ++row) {
      show(open[row], ended[row] != 0);
      if (ended[row] == 0) still_open.push_back(std::move(open[row]));
    }
    open = std::move(still_open);
  }
}

}  // namespace stagecoach
