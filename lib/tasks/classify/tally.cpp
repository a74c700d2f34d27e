#include "tasks/classify/tally.h"

#include "runtime/prediction.h"

namespace stagecoach {

LabelTally::LabelTally(const DataSummary& data)
    : data_(data),
      scorer_(data.framing.labels.size() == 1 ? std::vector<std::string>{"0", "1"} : data.framing.labels) {}

void LabelTally::add_number(double expected, double given) {
  ++count_;
  absolute_errors_ += std::abs(expected - given);
  const double x = expected - mean_x_;
  const double y = given - mean_y_;
  mean_x_ += x / count_;
  mean_y_ += y / count_;
  xx_ += x * (expected - mean_x_);
  yy_ += y * (given - mean_y_);
  xy_ += x * (given - mean_y_);
}

void LabelTally::add(const std::vector<double>& answer, std::span<const float> row) {
  const LabelKind kind = data_.framing.label_kind.value_or(LabelKind::kNumber);
  if (kind == LabelKind::kNumber) return add_number(answer.front(), row.front());
  scorer_.add_sets(label_names(data_, {answer.begin(), answer.end()}),
                   label_names(data_, Prediction::of(kind, row).labels));
}

PassScores LabelTally::scores() const {
  if (count_ > 0) {
    return {{{"mean_absolute_error", absolute_errors_ / count_}, {"pearson", ratio(xy_, std::sqrt(xx_ * yy_))}}};
  }
  AnswerScores answers = scorer_.scores();
  answers.unseen = data_.unseen_labels;
  return {{{"accuracy", ratio(answers.right, answers.records)}, {"macro_f1", answers.macro_f1()}}, answers};
}

}  // namespace stagecoach
