#include <doctest/doctest.h>

#include <cmath>

#include "base/error.h"
#include "base/random.h"
#include "runtime/decoding/label_set.h"
#include "support/scratch.h"
#include "tasks/answer_scores.h"

namespace stagecoach::test {
namespace {

TEST_CASE("labels are chosen where they differ, and their confidences add up to 1") {
  // "ab" has no end token, and so starts "abc".
  const LabelSet set({{{4, 0, 1}, "ab"}, {{4, 0, 1, 2}, "abc"}, {{4, 0, 3, 3}, "add"}, {{4, 2, 2, 2}, "ccc"}});
  std::map<std::string, double> confidences;
  std::map<std::string, size_t> counts;
  constexpr size_t kDraws = 4000;
  for (size_t draw = 0; draw < kDraws; ++draw) {
    LabelSet::Choice choice = set.start();
    std::vector<Token> ids;
    while (choice.open.size() > 1) {
      std::ranges::copy(set.advance(choice), std::back_inserter(ids));
      const std::vector<float> logits{1, 0.5F, static_cast<float>(ids.size()) / 2, 0, 2};
      ids.push_back(set.choose(choice, logits, {.temperature = 1}, RandomKey(draw).uniform(ids.size())));
    }
    const std::string& text = set.labels()[choice.open.begin].text;
    CHECK(ids.front() == 4);
    confidences[text] = choice.confidence;
    ++counts[text];
  }
  REQUIRE(confidences.size() == 4);
  double sum = 0;
  for (const auto& [text, confidence] : confidences) {
    sum += confidence;
    CHECK(std::abs(ratio(counts[text], kDraws) - confidence) < 0.03);
  }
  CHECK(std::abs(sum - 1) < 1e-6);
}

TEST_CASE("a file of labels is read as people save it, in the model's own spelling") {
  const Scratch scratch;
  const Framing model{.labels = {" no", " yes"}};
  CHECK(choose_labels(scratch.write("a.txt", "\xef\xbb\xbfyes \r\n\r\nmaybe\r\nyes"), model) ==
        std::vector<std::string>{" yes", "maybe"});
  CHECK(choose_labels("auto", model) == model.labels);
  CHECK(choose_labels("none", model).empty());
  CHECK(contains(message_of<InputError>([&] { choose_labels("yes,no", model); }), "a file with a label on each line"));
  CHECK(contains(message_of<InputError>([&] { choose_labels(scratch.write("a.txt", "yes,no\n"), model); }),
                 "has 1 label"));
}

TEST_CASE("each label has its precision, recall and F1") {
  AnswerScorer scorer({"a", "b", "c", "unused"});
  for (const auto& [expected, output] : {std::pair("a", " a"), {"a", "a"}, {"a", "b"}, {"b", "b"}, {"b", "c"}}) {
    scorer.add(expected, output);
  }
  const AnswerScores scores = scorer.scores();
  REQUIRE(scores.labels.size() == 3);
  CHECK(scores.labels.at("a").precision() == 1);
  CHECK(scores.labels.at("a").recall() == 2.0 / 3);
  CHECK(scores.labels.at("b").f1() == 0.5);
  CHECK(scores.macro_f1() == (0.8 + 0.5 + 0) / 3);
}

TEST_CASE("JSON answers are scored by their fields, whatever their spelling") {
  AnswerScorer scorer({});
  const char* expected = R"({"n": 2, "to": {"town": "Bath", "inn": null}})";
  scorer.add(expected, "```json\n{\"to\":{\"inn\":null,\"town\":\"Bath\"},\"n\":2.0}\n```");
  scorer.add(expected, R"({"n": 3, "to": {"town": "Bath"}})");
  scorer.add(expected, R"({"n": 2, "to": )");
  const AnswerScores scores = scorer.scores();
  CHECK(scores.right == 0);
  CHECK(scores.labels.empty());
  CHECK(scores.parsed == 2);
  CHECK(scores.same_json == 1);
  CHECK(scores.fields.at("n").right == 1);
  CHECK(scores.fields.at("to.town").right == 2);
  CHECK(scores.fields.at("to.inn").right == 1);
  CHECK(scores.fields.at("to.inn").expected == 3);
}

}  // namespace
}  // namespace stagecoach::test
