#pragma once

#include <algorithm>
#include <cmath>
#include <span>

#include "kernels/log_sum.h"
#include "text/model_use.h"

namespace stagecoach {

inline double sigmoid_of(double logit) { return 1 / (1 + std::exp(-logit)); }

/// The labels that a classifier's logits stand for.
struct Prediction {
  std::vector<size_t> labels;
  /// The probability that they are exactly right.
  double confidence = 1;

  static Prediction of(LabelKind kind, std::span<const float> logits) {
    if (kind == LabelKind::kOne) {
      const auto best = std::ranges::max_element(logits);
      return {{static_cast<size_t>(best - logits.begin())}, std::exp(*best - log_sum_exp(logits))};
    }
    Prediction prediction;
    for (size_t label = 0; label < logits.size(); ++label) {
      if (logits[label] > 0) prediction.labels.push_back(label);
      prediction.confidence *= sigmoid_of(std::abs(logits[label]));
    }
    return prediction;
  }
};

}  // namespace stagecoach
