#include "runtime/decoding/answer_writer.h"

#include <algorithm>
#include <cmath>

#include "base/strings.h"
#include "base/terminal.h"
#include "formats/model_description.h"
#include "kernels/loss.h"

namespace stagecoach {
namespace {

void give_to_read(std::span<const Token> tokens, AnswerDraft& draft) {
  draft.unread.insert(draft.unread.end(), tokens.begin(), tokens.end());
  draft.length += tokens.size();
}

void end_draft(FinishReason finish, AnswerDraft& draft) {
  draft.answer.finish = finish;
  draft.ended = true;
}

}  // namespace

AnswerWriter::AnswerWriter(const ModelSource& source, const GenerationSettings& settings, size_t positions)
    : tokenizer_(Tokenizer::load(source.folder, source.spec.vocab_size)),
      stop_tokens_(stop_tokens(source)),
      settings_(settings),
      positions_(positions) {}

void AnswerWriter::set_form(AnswerForm form) {
  form_ = std::move(form);
  if (const size_t longest = std::max(form_.plain_labels.longest(), form_.chat_labels.longest()); longest > 0) {
    settings_.max_tokens = longest;
  }
}

AnswerDraft AnswerWriter::start(const Prompt& prompt) const {
  const LabelSet& labels = form_.labels_for(prompt.kind);
  AnswerDraft draft{.choice = labels.start()};
  give_to_read(prompt.tokens, draft);
  if (settings_.max_tokens == 0) end_draft(FinishReason::kMaxTokens, draft);
  if (!labels.empty()) follow_labels(prompt.kind, draft);
  return draft;
}

void AnswerWriter::take(const Prompt& prompt, size_t sample, std::span<const float> logits, AnswerDraft& draft) const {
  const double draw = prompt.draw(sample, draft.answer.tokens.size());
  const LabelSet& labels = form_.labels_for(prompt.kind);
  if (labels.empty()) return take_free(prompt.kind, logits, draw, draft);
  const Token token = draft.answer.tokens.emplace_back(labels.choose(draft.choice, logits, settings_.sampling, draw));
  give_to_read({&token, 1}, draft);
  follow_labels(prompt.kind, draft);
}

void AnswerWriter::take_free(PromptKind kind, std::span<const float> logits, double draw, AnswerDraft& draft) const {
  Answer& answer = draft.answer;
  const LogitSummary summary = summarize_logits(logits);
  const Token token = answer.tokens.emplace_back(choose_token(logits, summary, settings_.sampling, draw));
  const bool stopped = extend(kind, token, draft);
  draft.drawn.emplace_back(stopped ? SIZE_MAX : answer.text.size(),
                           logits[static_cast<size_t>(token)] - summary.log_sum);
  if (stopped) return end_draft(FinishReason::kStop, draft);
  if (answer.tokens.size() == settings_.max_tokens) return end_draft(FinishReason::kMaxTokens, draft);
  if (draft.length == positions_) return end_draft(FinishReason::kPositions, draft);
  give_to_read({&token, 1}, draft);
}

void AnswerWriter::follow_labels(PromptKind kind, AnswerDraft& draft) const {
  const LabelSet& labels = form_.labels_for(kind);
  if (draft.choice.open.size() == 1) {
    draft.answer.text = labels.labels()[draft.choice.open.begin].text;
    draft.answer.confidence = draft.choice.confidence;
    return end_draft(FinishReason::kStop, draft);
  }
  give_to_read(labels.advance(draft.choice), draft);
  if (draft.length <= positions_) return;
  draft.answer.confidence = 0;
  end_draft(FinishReason::kPositions, draft);
}

bool AnswerWriter::extend(PromptKind kind, Token token, AnswerDraft& draft) const {
  std::string& text = draft.answer.text;
  if (std::ranges::count(stop_tokens_, token) > 0) return true;
  if (kind != PromptKind::kText && token == tokenizer_.end_of_text()) return true;
  const size_t searched = text.size() - std::min(text.size(), form_.end_of_turn.size());
  text += tokenizer_.decode(token);
  if (!is_chat(kind) || text.empty()) return false;

  // SentencePiece's space after the header is no part of the answer.
  if (!std::exchange(draft.has_text, true) && tokenizer_.adds_first_space() && text[0] == ' ') text.erase(0, 1);
  const size_t end = form_.end_of_turn.empty() ? std::string::npos : text.find(form_.end_of_turn, searched);
  if (end != std::string::npos) text.resize(end);
  return end != std::string::npos;
}

size_t AnswerWriter::settled_bytes(PromptKind kind, const AnswerDraft& draft) const {
  const std::string& text = draft.answer.text;
  if (draft.ended) return text.size();
  // The end of a turn, and a character, can each span several tokens.
  return text.size() - std::max(is_chat(kind) ? overlap(text, form_.end_of_turn) : 0, incomplete_tail(text));
}

Answer AnswerWriter::conclude(PromptKind kind, AnswerDraft draft) const {
  Answer answer = std::move(draft.answer);
  if (draft.drawn.empty()) return answer;
  size_t start = 0;
  if (is_chat(kind)) {
    const ReasoningMarks::Parts parts = form_.reasoning.split(answer.text, kind == PromptKind::kReasoning);
    start = answer.text.size() - parts.answer.size();
    answer.reasoning = parts.reasoning;
    answer.text.erase(0, start);
  }
  double sum = 0;
  for (const auto& [end, log_prob] : draft.drawn) sum += start == 0 || end > start ? log_prob : 0;
  // Reasoning that was cut short gave no answer to be sure of.
  answer.confidence = start > 0 && answer.text.empty() && answer.finish != FinishReason::kStop ? 0 : std::exp(sum);
  return answer;
}

}  // namespace stagecoach
