#include "plan/partition.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "plan/first_cuts.h"

namespace stagecoach {
namespace {

/// Bounds a search by its work, not its time, so that the answer is the same everywhere: about a fifth of a second.
constexpr size_t kSearchEffort = 6'000'000;
constexpr size_t kRoughEffort = kSearchEffort / 20;
constexpr size_t kEffortPerLayer = 25;

/// Takes `count` layers from one stage and gives as many to another. The stages between slide along.
std::optional<std::vector<Range>> shifted(std::vector<Range> stages, size_t from, size_t to, size_t count) {
  if (stages[from].size() <= count) return std::nullopt;
  for (size_t cut = std::min(from, to); cut < std::max(from, to); ++cut) {
    stages[cut + 1].begin = stages[cut].end = from < to ? stages[cut].end - count : stages[cut].end + count;
  }
  return stages;
}

/// A norm near the maximum. Unlike the maximum, it falls when one of several equal worst values does.
double soft_maximum(const std::vector<double>& values) {
  const double most = std::ranges::max(values);
  double sum = 0;
  for (const double value : values) sum += std::pow(value / most, 16);
  return most * std::pow(sum, 1.0 / 16);
}

/// Moves layers between stages for as long as that helps.
class Search {
 public:
  Search(const Estimator& estimator, Aim aim, SearchEffort effort)
      : estimator_(estimator), aim_(aim), most_effort_(effort == SearchEffort::kFull ? kSearchEffort : kRoughEffort) {
    for (const auto& actions : estimator.in_pieces().actions) actions_ += actions.size();
    best_.layout.placement = estimator.schedule().placement();
  }

  Layout from_first_cut() { return from(first_cuts(estimator_, aim_, best_.layout.placement)); }

  Layout from(const std::vector<std::vector<Range>>& starts) {
    const size_t stages = starts.front().size();
    for (const std::vector<Range>& start : starts) consider(start);
    bool improved = estimator_.request().choices.partition.empty();
    while (std::exchange(improved, false)) {
      for (size_t distance = 1; distance < stages && !improved; ++distance) {
        for (size_t low = 0; low + distance < stages && effort_ < most_effort_; ++low) {
          improved |= try_moves(low, low + distance) || try_moves(low + distance, low);
        }
      }
    }
    return best_.layout;
  }

 private:
  /// Lower is better: first memory beyond the budget, then time.
  using Score = std::pair<double, double>;

  bool try_moves(size_t from, size_t to) {
    for (const size_t count : {1U, 2U}) {
      auto stages = shifted(best_.layout.stages, from, to, count);
      if (stages && consider(std::move(*stages))) return true;
    }
    return false;
  }

  Score score_of(const Plan& plan) const {
    const std::vector<RankLimits>& ranks = estimator_.request().ranks;
    std::vector<double> usages;
    for (size_t rank = 0; rank < ranks.size(); ++rank) {
      // In bytes of rank 0's budget, so that the leanest plan is the same under any equal budgets.
      usages.push_back(static_cast<double>(plan.memory[rank].total()) *
                       ratio(ranks[0].budget_bytes, ranks[rank].budget_bytes));
    }
    if (aim_ == Aim::kLeanest || !plan.fits()) return {std::ranges::max(usages) + soft_maximum(usages) / 100, 0};
    // Twice the memory is worth 2% of the time, as between schedules.
    return {0, (plan.operations + soft_maximum(plan.busy) / 100) * std::pow(std::ranges::max(usages), 0.03)};
  }

  bool consider(std::vector<Range> stages) {
    Plan plan;
    plan.layout = {std::move(stages), best_.layout.placement, {}, estimator_.model().options().head_slices};
    choose_checkpoints(estimator_, aim_, plan.layout);
    estimator_.weigh_memory(plan);
    estimator_.weigh_work(plan);
    const size_t layers = plan.layout.recomputed.size();
    const auto recomputed = static_cast<size_t>(std::ranges::count(plan.layout.recomputed, true));
    effort_ += kEffortPerLayer * layers + recomputed * (kEffortPerLayer + layers / plan.memory.size());
    if (score_of(plan) >= score_) return false;
    if (aim_ == Aim::kFastest && plan.fits()) {
      estimator_.weigh_time(plan);
      effort_ += actions_;
    }
    if (score_of(plan) >= score_) return false;
    score_ = score_of(plan);
    best_ = std::move(plan);
    return true;
  }

  const Estimator& estimator_;
  Aim aim_;
  size_t most_effort_;
  size_t actions_ = 0;
  size_t effort_ = 0;
  Plan best_;
  Score score_{std::numeric_limits<double>::infinity(), 0};
};

}  // namespace

Plan choose_layout(const Estimator& estimator, SearchEffort effort) {
  Plan fastest = estimator.weigh(Search(estimator, Aim::kFastest, effort).from_first_cut());
  if (fastest.fits()) return fastest;
  Plan leanest = estimator.weigh(Search(estimator, Aim::kLeanest, effort).from_first_cut());
  return leanest.fits() ? estimator.weigh(Search(estimator, Aim::kFastest, effort).from({leanest.layout.stages}))
                        : leanest;
}

}  // namespace stagecoach
