#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "text/model_use.h"
#include "text/value.h"

namespace stagecoach {

/// What is known of the labels before the data is read.
struct LabelRules {
  /// The model's.
  LabelScheme known{};
  /// Whether the data may bring other labels, and so call for a new head.
  bool may_replace = false;
  /// As `--label-kind` gives it.
  std::optional<LabelKind> kind{};
};

/// Turns a record's labels into the numbers that the loss takes.
class LabelCoder {
 public:
  const LabelScheme& scheme() const { return scheme_; }
  /// The data's labels that the scheme lacks, each with how often it occurs. Their indices follow the scheme's.
  const std::vector<std::pair<std::string, size_t>>& unseen() const { return unseen_; }

  /// The number, or the indices of the labels in ascending order. A yes of a lone output is the index 0.
  std::vector<double> encode(const std::vector<std::string>& written) const;

 private:
  friend class LabelSurvey;

  LabelScheme scheme_;
  std::map<std::string, size_t> indices_;
  std::vector<std::pair<std::string, size_t>> unseen_;
  /// Each record has a 0 or a 1 for every output.
  bool flags_ = false;
};

/// Finds what kind of labels some records have, and which.
class LabelSurvey {
 public:
  explicit LabelSurvey(LabelRules rules) : rules_(std::move(rules)) {}

  /// Returns the labels of one record, as `LabelCoder::encode` takes them. `place` names it in later errors.
  std::vector<std::string> add(const Value& label, const std::string& place);
  /// Labels that no classifier could learn, or that are not of the model's kind, are an `InputError`.
  LabelCoder settle() const;
  /// A warning, if whole numbers may mean something else than `coder` makes of them.
  std::optional<std::string> doubt_about(const LabelCoder& coder) const;
  /// The column's name says that its numbers are a quantity.
  void expect_scores() { scores_ = true; }

 private:
  std::vector<std::string> items_of(const Value& label);
  LabelKind kind_of_data() const;
  void require_kind(LabelKind kind) const;
  // These refuse a column whose slips would otherwise become labels of their own.
  void refuse_spoilt_numbers(bool scattered) const;
  void refuse_joined_labels() const;
  void require_one_spelling() const;

  bool are_flags() const;
  /// The index of each of the data's labels among the model's, where it has one.
  std::map<std::string, size_t> known_indices() const;
  std::vector<std::string> new_names() const;

  LabelRules rules_;
  size_t records_ = 0;
  /// Until it has more than `kMostClassifierLabels`.
  std::map<std::string, size_t> counts_;
  bool scores_ = false;
  bool has_lists_ = false;
  bool has_fractions_ = false;
  /// That of every record, or else 0.
  size_t common_length_ = 0;
  // The first records with no label, with several, and with one that is no number.
  std::string empty_place_;
  std::string list_place_;
  std::string word_place_;
  std::string first_word_;
  // Of the numbers so far, and the last record's place if it has their total, as a spreadsheet's last row may.
  double sum_ = 0;
  double largest_ = 0;
  std::string total_place_;
};

}  // namespace stagecoach
