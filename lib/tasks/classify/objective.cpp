#include "tasks/classify/objective.h"

#include "comm/collectives.h"
#include "runtime/prediction.h"

namespace stagecoach {

Answers share_answers(World& world, const SharedData& data, const Batch& batch) {
  // Each answer after its length.
  std::vector<double> packed;
  Sample sample;
  for (const size_t index : batch.sample_indices) {
    data.dataset->read(index, sample);
    packed.push_back(static_cast<double>(sample.answer.size()));
    packed.insert(packed.end(), sample.answer.begin(), sample.answer.end());
  }
  broadcast_list(world, packed, {"the next batch"});
  Answers answers;
  for (auto at = packed.begin(); at != packed.end(); at += 1 + std::ssize(answers.back())) {
    answers.emplace_back(at + 1, at + 1 + static_cast<std::ptrdiff_t>(*at));
  }
  return answers;
}

size_t LabelObjective::terms(size_t /*sequences*/, size_t /*targets*/) const {
  return static_cast<size_t>(
      std::ranges::count_if(answers_, [&](const std::vector<double>& answer) { return has_term(answer); }));
}

double LabelObjective::term_of(const std::vector<double>& answer, std::span<float> row, double scale) const {
  if (kind_ == LabelKind::kNumber) {
    const double error = row[0] - answer.front();
    row[0] = static_cast<float>(2 * scale * error);
    return error * error;
  }
  if (!has_term(answer)) {
    std::ranges::fill(row, 0.0F);
    return 0;
  }
  const double log_sum = kind_ == LabelKind::kOne ? log_sum_exp(row) : 0;
  double term = 0;
  for (size_t label = 0; label < row.size(); ++label) {
    const double truth = std::ranges::binary_search(answer, static_cast<double>(label)) ? 1 : 0;
    const double logit = row[label];
    if (kind_ == LabelKind::kOne) {
      term += truth * (log_sum - logit);
      row[label] = static_cast<float>(scale * (std::exp(logit - log_sum) - truth));
    } else {
      term += ratio(std::max(logit, 0.0) - truth * logit + std::log1p(std::exp(-std::abs(logit))), row.size());
      row[label] = static_cast<float>(ratio(scale * (sigmoid_of(logit) - truth), row.size()));
    }
  }
  return term;
}

double LabelObjective::differentiate(const Workspace& /*workspace*/, Range sequences, Matrix rows, double scale) const {
  double sum = 0;
  for (size_t row = 0; row < rows.rows; ++row) {
    sum += term_of(answers_[sequences.begin + row], {rows.row(row), rows.cols}, scale);
  }
  return sum;
}

double LabelObjective::survey(const Workspace& workspace, ConstMatrix rows) const {
  rows_.assign(rows.data, rows.row(rows.rows));
  std::vector<float> scratch = rows_;
  return differentiate(workspace, {0, rows.rows}, {scratch.data(), rows.rows, rows.cols}, 0);
}

}  // namespace stagecoach
