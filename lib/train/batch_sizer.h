#pragma once

#include "memory/dynamic_batching.h"
#include "plan/estimator.h"
#include "train/settings.h"

namespace stagecoach {

/// Joins a job to its `DynamicBatchingManager`: which size it adapts, within what limits, and what
/// the memory model says of each.
class BatchSizer {
 public:
  /// Throws an `InputError` if the initial size is outside the limits. The last three must outlive it.
  BatchSizer(const SizeSettings& settings, const Model& model, const PlanRequest& request, const Plan& plan);
  BatchSizer(const BatchSizer&) = delete;
  BatchSizer& operator=(const BatchSizer&) = delete;

  DynamicBatchingManager& manager() { return manager_; }
  /// "batch size" or "microbatch size".
  std::string_view adapted() const { return micro() ? "microbatch size" : "batch size"; }
  size_t size_in(const StepSizes& sizes) const { return micro() ? sizes.microbatch_size : sizes.batch_size; }
  StepSizes sizes_for(size_t size) const;
  Plan plan_for(size_t size) const;
  /// The largest microbatch size, up to a replica's share of `sizes`'s batch, that this layout has memory for.
  size_t largest_microbatch(StepSizes sizes) const;

 private:
  bool micro() const { return mode_ == DynamicBatching::kMicro; }
  DynamicBatchingConfig config(const SizeSettings& settings);

  DynamicBatching mode_;
  const Model& model_;
  const PlanRequest& request_;
  const Plan& plan_;
  std::map<size_t, double> predictions_;
  DynamicBatchingManager manager_;
};

}  // namespace stagecoach
