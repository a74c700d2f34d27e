#pragma once

#include "tasks/task.h"

namespace stagecoach {

/// Adds up how well a classifier does on some data.
class LabelTally {
 public:
  /// `data` must outlive it.
  explicit LabelTally(const DataSummary& data);

  void add(const std::vector<double>& answer, std::span<const float> row);
  PassScores scores() const;

 private:
  void add_number(double expected, double given);

  const DataSummary& data_;
  AnswerScorer scorer_;
  // For numbers: the expected ones are x, and the model's y. Squares and products are about the running means.
  double count_ = 0;
  double absolute_errors_ = 0;
  double mean_x_ = 0;
  double mean_y_ = 0;
  double xx_ = 0;
  double yy_ = 0;
  double xy_ = 0;
};

}  // namespace stagecoach
