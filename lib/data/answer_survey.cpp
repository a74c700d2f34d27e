#include "data/answer_survey.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "text/unicode.h"
#include "text/value_json.h"

namespace stagecoach {

std::optional<Value> json_in_answer(std::string_view text) {
  constexpr std::string_view kFence = "```";
  text = strip_spaces(text);
  if (const size_t line = text.find('\n');
      text.starts_with(kFence) && text.ends_with(kFence) && line != std::string_view::npos) {
    text = strip_spaces(text.substr(line, text.size() - kFence.size() - line));
  }
  if (!(text.starts_with('{') && text.ends_with('}')) && !(text.starts_with('[') && text.ends_with(']'))) {
    return std::nullopt;
  }
  try {
    return parse_value(text, "the answer");
  } catch (const InputError&) {
    return std::nullopt;
  }
}

void AnswerSurvey::add_prompt(const ParsedRecord& record, const ChatTemplate* chats) {
  preferences_ = record.rejected.has_value();
  plain_prompts_ = plain_prompts_ || std::holds_alternative<Completion>(record.content);
  const auto* chat = std::get_if<Chat>(&record.content);
  if (!chat || !chats) return;

  const Value& first = chat->turns.front();
  const auto system = first["role"] == Value("system") ? std::optional(first["content"].string()) : std::nullopt;
  if (chats_++ == 0) {
    system_ = system;
    variables_ = chat->variables;
  }
  if (system_ != system) system_.reset();
  std::erase_if(variables_, [&](const auto& variable) { return std::ranges::count(chat->variables, variable) == 0; });
}

void AnswerSurvey::add(const ParsedRecord& record, const ChatTemplate* chats) {
  add_prompt(record, chats);
  if (const auto* pair = std::get_if<Completion>(&record.content)) add_answer(pair->completion);
  const auto* chat = std::get_if<Chat>(&record.content);
  if (!chat || !chats) return;

  for (size_t index = 0; index < chat->turns.size(); ++index) {
    if (!chat->learnt[index]) continue;
    const Value& turn = chat->turns[index];
    // Holding a model to its labels would rule out both.
    if (turn["tool_calls"].truthy() || !chats->reasoning_of(turn).empty()) counts_.reset();
    add_answer(chats->answer_of(turn));
  }
}

void AnswerSurvey::add_answer(std::string_view text) {
  if (strip_spaces(text).empty()) return;
  ++answers_;
  json_answers_ += json_in_answer(text) ? 1 : 0;
  if (counts_ && (text.size() > kMostLabelBytes || counts_->size() > kMostLabels)) counts_.reset();
  if (counts_) ++(*counts_)[std::string(text)];
}

std::vector<std::string> AnswerSurvey::labels(const std::vector<std::string>& known) const {
  if (!counts_) return {};
  std::set<std::string> labels;
  size_t novel = 0;
  size_t familiar = 0;
  for (const auto& [label, count] : *counts_) {
    labels.insert(label);
    const bool is_known = std::ranges::count(known, label) > 0;
    familiar += is_known ? count : 0;
    novel += !is_known && count == 1 ? 1 : 0;
  }
  // The share of answers that occur once is the chance that the next one is new (Good and Turing). A file may still
  // hold one rare label.
  const bool closed = novel <= std::max<size_t>(answers_ / 100, answers_ >= 50 ? 1 : 0);
  if (closed && familiar > 0) labels.insert(known.begin(), known.end());
  const bool repeated = familiar > 0 || (!preferences_ && answers_ >= 4 * labels.size());
  if (!closed || !repeated || labels.size() < 2 || labels.size() > kMostLabels) return {};
  return {labels.begin(), labels.end()};
}

AnswerKind AnswerSurvey::kind(const std::vector<std::string>& known) const {
  if (!labels(known).empty()) return AnswerKind::kLabels;
  return 2 * json_answers_ > answers_ ? AnswerKind::kJson : AnswerKind::kFreeText;
}

Framing AnswerSurvey::framing(const Reading& reading) const {
  Framing framing{.chat = chats_ > 0 && !plain_prompts_, .labels = labels(reading.remembered.labels)};
  if (chats_ == 0) return framing;
  framing.system = system_ ? system_ : reading.system_turn();
  framing.template_arguments = variables_;
  return framing;
}

}  // namespace stagecoach
