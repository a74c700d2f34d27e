#include "tasks/answer_scores.h"

#include <algorithm>

#include "base/hash.h"
#include "base/strings.h"
#include "text/unicode.h"

namespace stagecoach {

namespace {

constexpr size_t kMostCounted = 20'000;

std::string abridged(std::string_view text) {
  constexpr size_t kMostBytes = 60;
  return text.size() <= kMostBytes ? std::string(text)
                                   : std::string(text.substr(0, character_start(text, kMostBytes))) + "...";
}

}  // namespace

double AnswerScores::macro_f1() const {
  double sum = 0;
  for (const auto& [name, label] : labels) sum += label.f1();
  return ratio(sum, labels.size());
}

AnswerScorer::AnswerScorer(const std::vector<std::string>& labels) {
  for (const std::string& label : labels) allowed_.emplace(strip_spaces(label));
}

void AnswerScorer::add(std::string_view expected, std::string_view output) {
  expected = strip_spaces(expected);
  output = strip_spaces(output);
  const bool right = expected == output;
  ++sums_.records;
  sums_.right += right ? 1 : 0;
  survey_.add_answer(expected);
  expected_hashes_.insert(hash_text(expected));

  const auto count = [&](std::string_view text, size_t AnswerScores::Label::*tally) {
    const std::string label(text.size() <= 2 * kMostLabelBytes ? std::string(text) : abridged(text));
    if (sums_.labels.size() < kMostCounted || sums_.labels.contains(label)) ++(sums_.labels[label].*tally);
  };
  count(expected, &AnswerScores::Label::expected);
  count(output, &AnswerScores::Label::answered);
  if (right) count(output, &AnswerScores::Label::right);

  if (const std::optional<Value> wanted = json_in_answer(expected)) {
    const std::optional<Value> given = json_in_answer(output);
    ++sums_.json_records;
    sums_.parsed += given ? 1 : 0;
    sums_.same_json += given == wanted ? 1 : 0;
    if (wanted->is_dict()) add_fields("", *wanted, given.value_or(Value()));
  }

  if (right) return;
  ++wrong_by_hash_[hash_text(output)];
  add_confusion(expected, output);
}

void AnswerScorer::add_sets(const std::vector<std::string>& expected, const std::vector<std::string>& output) {
  ++sums_.records;
  for (const std::string& label : expected) {
    ++sums_.labels[label].expected;
    sums_.labels[label].right += std::ranges::count(output, label) > 0 ? 1 : 0;
  }
  for (const std::string& label : output) ++sums_.labels[label].answered;
  if (expected == output) {
    ++sums_.right;
  } else {
    add_confusion(join(expected, ", "), join(output, ", "));
  }
}

void AnswerScorer::add_confusion(std::string_view expected, std::string_view output) {
  const std::pair key(abridged(expected), abridged(output));
  if (confusions_.size() < kMostCounted || confusions_.contains(key)) ++confusions_[key];
}

void AnswerScorer::add_fields(const std::string& path, const Value& expected, const Value& output) {
  constexpr size_t kMostFields = 200;
  for (const auto& [key, value] : expected.dict()) {
    const std::string name = path + abridged(key.string());
    if (value.is_dict() && value.truthy()) {
      add_fields(name + ".", value, output[key.string()]);
    } else if (sums_.fields.size() < kMostFields || sums_.fields.contains(name)) {
      AnswerScores::Field& field = sums_.fields[name];
      ++field.expected;
      field.right += output[key.string()] == value ? 1 : 0;
    }
  }
}

AnswerScores AnswerScorer::scores() const {
  constexpr size_t kMostShown = 10;
  AnswerScores scores = sums_;
  for (const auto& [hash, count] : wrong_by_hash_) scores.unexpected += expected_hashes_.contains(hash) ? 0 : count;
  for (const auto& [texts, count] : confusions_) scores.confusions.push_back({texts.first, texts.second, count});
  std::ranges::stable_sort(scores.confusions, std::greater(), &AnswerScores::Confusion::count);
  scores.confusions.resize(std::min(scores.confusions.size(), kMostShown));

  if (allowed_.empty() && survey_.labels().empty()) scores.labels.clear();
  std::erase_if(scores.labels,
                [&](const auto& label) { return label.second.expected == 0 && !allowed_.contains(label.first); });
  return scores;
}

}  // namespace stagecoach
