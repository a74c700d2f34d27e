#include "train/batch_sizer.h"

#include "base/error.h"
#include "plan/planner.h"

namespace stagecoach {

BatchSizer::BatchSizer(const SizeSettings& settings, const Model& model, const PlanRequest& request, const Plan& plan)
    : mode_(settings.dynamic), model_(model), request_(request), plan_(plan), manager_(config(settings)) {}

StepSizes BatchSizer::sizes_for(size_t size) const {
  StepSizes sizes = request_.sizes;
  (micro() ? sizes.microbatch_size : sizes.batch_size) = size;
  return sizes;
}

Plan BatchSizer::plan_for(size_t size) const {
  if (size == size_in(request_.sizes)) return plan_;
  return resize_plan(model_, request_, plan_, sizes_for(size));
}

size_t BatchSizer::largest_microbatch(StepSizes sizes) const {
  size_t fits = sizes.microbatch_size;
  for (size_t too_large = ceil_div(sizes.batch_size, sizes.replicas) + 1; fits + 1 < too_large;) {
    sizes.microbatch_size = (fits + too_large) / 2;
    (resize_plan(model_, request_, plan_, sizes).fits() ? fits : too_large) = sizes.microbatch_size;
  }
  return fits;
}

DynamicBatchingConfig BatchSizer::config(const SizeSettings& settings) {
  constexpr size_t kDefaultGrowth = 8;
  const StepSizes& sizes = request_.sizes;
  const size_t initial = size_in(sizes);
  DynamicBatchingConfig config{initial, initial, initial};
  if (settings.dynamic == DynamicBatching::kOff) return config;

  size_t& least = config.min_batch_size = settings.least.value_or(micro() ? 1 : settings.replicas);
  size_t& most = config.max_batch_size = settings.most.value_or(kDefaultGrowth * sizes.batch_size);
  if (initial < least || initial > most) {
    throw InputError("the {} starts at {}, outside --min-batch-size {} and --max-batch-size {}. Change it or them.",
                     adapted(), initial, least, most);
  }
  if (micro()) most = std::min(most, std::max(initial, ceil_div(sizes.batch_size, sizes.replicas)));
  // A file's schedule can run fewer microbatches than it lists, but not more.
  if (request_.choices.schedule_file && micro()) least = initial;
  if (request_.choices.schedule_file && !micro()) {
    most = std::min(most, sizes.microbatches() * sizes.microbatch_size * sizes.replicas);
  }
  config.goal = micro() ? DynamicBatchingConfig::Goal::kSpeed : DynamicBatchingConfig::Goal::kBusyRanks;
  config.predict_memory_usage = [this](size_t size) {
    if (!predictions_.contains(size)) predictions_[size] = plan_for(size).memory_usage;
    return predictions_[size];
  };
  return config;
}

}  // namespace stagecoach
