#include "tasks/grpo/reward.h"

#include <unistd.h>

#include <cmath>

#include "base/child_process.h"
#include "base/error.h"
#include "base/strings.h"
#include "base/units.h"
#include "runtime/decoding/answer_line.h"
#include "tasks/answer_scores.h"
#include "text/value_json.h"

namespace stagecoach {
namespace {

/// Both compare as `eval --generate` does.
class BuiltInReward final : public Reward {
 public:
  explicit BuiltInReward(bool as_json) : as_json_(as_json) {}

  std::vector<double> score(std::span<const Case> cases) override {
    std::vector<double> rewards;
    for (const Case& one : cases) rewards.push_back(score_one(one.record.expected, one.answer.text));
    return rewards;
  }

 private:
  double score_one(const std::optional<std::string>& expected, std::string_view output) const {
    if (!expected) return json_in_answer(output) ? 1 : 0;
    AnswerScorer scorer({});
    scorer.add(*expected, output);
    const AnswerScores scores = scorer.scores();
    if (!as_json_) return static_cast<double>(scores.right);
    if (scores.parsed == 0 || scores.same_json > 0) return static_cast<double>(scores.same_json);
    // A model that never gets all of it right can still climb: by parsing, and then field by field.
    size_t right = 0;
    for (const auto& [path, field] : scores.fields) right += field.right;
    return 0.25 + 0.5 * ratio(right, scores.fields.size());
  }

  bool as_json_;
};

class ProgramReward final : public Reward {
 public:
  ProgramReward(const std::string& name, double timeout_seconds)
      : name_(name), timeout_seconds_(timeout_seconds), program_(fs::absolute(name)) {}

  std::vector<double> score(std::span<const Case> cases) override {
    for (const Case& one : cases) program_.give(one.record.line_start + json_line_rest(one.answer));
    std::vector<double> rewards;
    double longest_gap = 0;
    for (const Case& one : cases) {
      const Stopwatch watch;
      rewards.push_back(next_number(one.record.place));
      if (rewards.size() > 1) longest_gap = std::max(longest_gap, watch.seconds());
    }
    // One more line would give later answers their neighbours' rewards. It would come at the pace of the others.
    if (!cases.empty() && !program_.stays_silent(std::clamp(2 * longest_gap, 0.005, 5.0))) {
      fail(cases.back().record.place, "wrote more lines than it was given");
    }
    return rewards;
  }

 private:
  double next_number(const std::string& place) {
    const std::optional<std::string> line = program_.take_line(timeout_seconds_);
    if (const std::optional<std::string> ending = line ? std::nullopt : program_.ending()) fail(place, *ending);
    if (!line) {
      fail(place,
           fmt::format("wrote no line in {}. It must flush its output after each. If it is only slow, raise --timeout",
                       format_duration(timeout_seconds_)));
    }
    const std::optional<double> number = parse_number(trim(*line));
    if (!number || !std::isfinite(static_cast<float>(*number))) {
      fail(place, fmt::format("wrote {:.200}, which is not a finite number", to_json(*line)));
    }
    return *number;
  }

  [[noreturn]] void fail(const std::string& place, std::string_view what) const {
    throw Error("{}: for an answer to this record, --reward {} {}.", place, name_, what);
  }

  std::string name_;
  double timeout_seconds_;
  ChildProcess program_;
};

}  // namespace

bool is_built_in_reward(std::string_view name) { return name == "exact" || name == "json"; }

void require_reward(const std::string& name) {
  if (is_built_in_reward(name)) return;
  if (!fs::is_regular_file(name)) {
    throw InputError("--reward is exact, json, or the path of one program without arguments, but {} is no file.",
                     shell_quote(name));
  }
  if (access(name.c_str(), X_OK) != 0) {
    throw InputError(
        "--reward {0} may not be run. Give it a first line such as #!/usr/bin/env python3, and run chmod +x {0}.",
        shell_quote(name));
  }
}

void require_scorable(std::string_view name, const PromptRecord& record) {
  if (name == "exact" && !record.expected) {
    throw InputError(
        "--reward exact needs an expected answer: a completion, or a last turn with the assistant's text.");
  }
  if (name == "json" && record.expected && !json_in_answer(*record.expected)) {
    throw InputError("the expected answer is no JSON object or list, so --reward json cannot compare with it.");
  }
}

std::unique_ptr<Reward> make_reward(const std::string& name, double timeout_seconds) {
  if (is_built_in_reward(name)) return std::make_unique<BuiltInReward>(name == "json");
  return std::make_unique<ProgramReward>(name, timeout_seconds);
}

}  // namespace stagecoach
