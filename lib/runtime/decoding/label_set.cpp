#include "runtime/decoding/label_set.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/error.h"
#include "base/strings.h"
#include "base/text_reader.h"
#include "base/units.h"
#include "kernels/log_sum.h"
#include "text/unicode.h"

namespace stagecoach {

std::vector<std::string> choose_labels(const std::string& option, const Framing& model) {
  constexpr size_t kMostListed = 100'000;
  if (option == "auto") return model.labels;
  if (option == "none") return {};
  if (!is_there(option)) {
    throw InputError("--labels {} is no file. Give auto, none, or a file with a label on each line.",
                     shell_quote(option));
  }
  const std::string text = replace_all(read_text(option, 16 * kMiB), "\r", "\n");
  std::set<std::string> labels;
  for (const std::string_view line : split(text, '\n')) {
    const std::string_view label = strip_spaces(line);
    // The model may have learnt it with a space in front.
    const auto learnt =
        std::ranges::find(model.labels, label, [](const std::string& own) { return strip_spaces(own); });
    if (!label.empty()) labels.emplace(learnt == model.labels.end() ? label : *learnt);
  }
  if (labels.size() < 2 || labels.size() > kMostListed) {
    throw InputError("--labels {} has {}. It needs 2 to {}, one on each line.", option, plural(labels.size(), "label"),
                     format_count(kMostListed));
  }
  return {labels.begin(), labels.end()};
}

LabelSet::LabelSet(std::vector<Label> labels) : labels_(std::move(labels)) {
  std::ranges::stable_sort(labels_, {}, &Label::ids);
  // A template that trims its turns gives two spellings the same ids.
  const auto same_ids = [](const Label& a, const Label& b) { return a.ids == b.ids; };
  labels_.erase(std::unique(labels_.begin(), labels_.end(), same_ids), labels_.end());
}

LabelSet LabelSet::encode(const std::vector<std::string>& texts, const ExampleEncoder& encoder, bool as_chat) {
  std::vector<Label> labels;
  labels.reserve(texts.size());
  for (const std::string& text : texts) labels.push_back({encoder.encode_reply(text, as_chat), text});
  return LabelSet(std::move(labels));
}

size_t LabelSet::longest() const {
  size_t longest = 0;
  for (const Label& label : labels_) longest = std::max(longest, label.ids.size());
  return longest;
}

std::span<const Token> LabelSet::advance(Choice& choice) const {
  const auto first = std::span(labels_[choice.open.begin].ids).subspan(choice.depth);
  const auto last = std::span(labels_[choice.open.end - 1].ids).subspan(choice.depth);
  const auto shared = static_cast<size_t>(std::ranges::mismatch(first, last).in1 - first.begin());
  choice.depth += shared;
  return first.first(shared);
}

Token LabelSet::choose(Choice& choice, std::span<const float> logits, const Sampling& sampling, double draw) const {
  const auto next_of = [&](size_t label) {
    const std::vector<Token>& ids = labels_[label].ids;
    return choice.depth < ids.size() ? ids[choice.depth] : kNoTarget;
  };
  std::vector<Range> branches;
  std::vector<float> scores;
  for (size_t label = choice.open.begin; label < choice.open.end; ++label) {
    if (branches.empty() || next_of(label) != next_of(label - 1)) {
      branches.push_back({label, label});
      scores.push_back(next_of(label) == kNoTarget ? 0 : logits[static_cast<size_t>(next_of(label))]);
    }
    ++branches.back().end;
  }
  // Without an end token one label may start another. It stands for every token that goes on with none.
  if (next_of(choice.open.begin) == kNoTarget) {
    std::vector<float> others(logits.begin(), logits.end());
    for (const Range branch : std::span(branches).subspan(1)) {
      others[static_cast<size_t>(next_of(branch.begin))] = std::ranges::min(logits);
    }
    scores.front() = static_cast<float>(log_sum_exp(others));
  }
  const auto taken = static_cast<size_t>(choose_token(scores, sampling, draw));
  const Token token = next_of(branches[taken].begin);
  choice = {branches[taken], choice.depth + 1, choice.confidence * std::exp(scores[taken] - log_sum_exp(scores))};
  return token;
}

}  // namespace stagecoach
