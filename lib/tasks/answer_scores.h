#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "data/answer_survey.h"

namespace stagecoach {

/// Answers against the expected ones, outer white space aside.
struct AnswerScores {
  struct Confusion {
    std::string expected;
    std::string output;
    size_t count = 0;
  };

  /// How often a label was expected, answered, and both.
  struct Label {
    size_t expected = 0;
    size_t answered = 0;
    size_t right = 0;

    double precision() const { return ratio(right, answered); }
    double recall() const { return ratio(right, expected); }
    double f1() const { return ratio(2 * right, expected + answered); }
  };

  struct Field {
    size_t expected = 0;
    size_t right = 0;
  };

  size_t records = 0;
  size_t right = 0;
  /// Answers that no record expects, such as invented labels.
  size_t unexpected = 0;
  /// The commonest, with long texts cut short.
  std::vector<Confusion> confusions;

  /// Empty unless the answers are a closed set. It has those that were expected, and those of the set that were
  /// answered.
  std::map<std::string, Label> labels;

  /// Expected labels that a classifier never learnt, each with how many records have it.
  std::vector<std::pair<std::string, size_t>> unseen;

  /// Of the records that expect JSON: all, those whose answer parses, and those where it has the same value.
  size_t json_records = 0;
  size_t parsed = 0;
  size_t same_json = 0;
  /// By their paths, such as "address.town".
  std::map<std::string, Field> fields;

  double macro_f1() const;
};

/// Adds up `AnswerScores` in bounded memory.
class AnswerScorer {
 public:
  /// `labels` are those that the answers are held to, if any.
  explicit AnswerScorer(const std::vector<std::string>& labels);

  void add(std::string_view expected, std::string_view output);
  /// For a classifier, whose answer is some labels in their order.
  void add_sets(const std::vector<std::string>& expected, const std::vector<std::string>& output);
  AnswerScores scores() const;

 private:
  /// `output` is undefined where the answer has no such field.
  void add_fields(const std::string& path, const Value& expected, const Value& output);

  void add_confusion(std::string_view expected, std::string_view output);

  AnswerScores sums_;
  std::unordered_set<std::string> allowed_;
  AnswerSurvey survey_;
  std::map<std::pair<std::string, std::string>, size_t> confusions_;
  std::unordered_set<std::uint64_t> expected_hashes_;
  std::unordered_map<std::uint64_t, size_t> wrong_by_hash_;
};

}  // namespace stagecoach
