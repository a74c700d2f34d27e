#pragma once

#include <cstdint>
#include <vector>

#include "model/objective.h"

namespace stagecoach {

/// InfoNCE, with a term for each query: the cross-entropy of its positive among all the batch's positives and
/// negatives, by their cosines. Its own text and the positives of the same query are never among its negatives.
class ContrastiveObjective final : public SequenceObjective {
 public:
  /// The inverse of the temperature, as in sentence-transformers.
  static constexpr float kScale = 20;

  /// `keys` has a hash of each sequence's text, and 0 for an empty one. Each sample's sequences are its query, its
  /// positive, and then its negatives.
  ContrastiveObjective(std::vector<std::uint64_t> keys, size_t sequences_per_sample)
      : keys_(std::move(keys)), each_(sequences_per_sample) {}

  size_t terms(size_t sequences, size_t /*targets*/) const override { return sequences / each_; }
  bool spans_batch() const override { return true; }
  double survey(const Workspace& workspace, ConstMatrix rows) const override;
  double differentiate(const Workspace& workspace, Range sequences, Matrix rows, double scale) const override;

  const std::vector<std::uint64_t>& keys() const { return keys_; }
  size_t sequences_per_sample() const { return each_; }
  /// The rows that `survey` saw, at length 1.
  ConstMatrix units() const { return units_.matrix(); }

 private:
  /// Returns the sample's term, and replaces its query's `scores` by their gradient.
  double term_of(size_t sample, std::span<float> scores) const;

  std::vector<std::uint64_t> keys_;
  size_t each_;
  mutable Tensor units_;
  /// Of the sum of the terms, by each row.
  mutable Tensor gradient_;
  mutable std::vector<double> terms_;
};

}  // namespace stagecoach
