#pragma once

#include "data/sampler.h"

namespace stagecoach {

/// The sizes of some batches' trees, for the planner.
struct TreeSurvey {
  /// The most that a tree's prefix microbatches held together.
  size_t prefix_tokens = 0;
  size_t prefix_spans = 0;
  /// The most that one of the other microbatches held, and their mean.
  size_t tokens = 0;
  size_t spans = 0;
  size_t typical_tokens = 0;
  /// The most in a microbatch of either kind.
  size_t targets = 0;
  /// The most in a whole batch. A shared token may be a target many times.
  size_t batch_targets = 0;
  /// The tokens that were computed, over those that there were.
  double computed_share = 1;
  /// The tokens that there were, over those outside the prefix microbatches.
  double tokens_per_own_token = 1;
  /// Whether it saw all the batches that it was asked about.
  bool complete = false;
};

struct SurveyedSteps {
  bool shuffle = false;
  std::uint64_t seed = 0;
  size_t batch_size = 1;
  size_t microbatch_size = 1;
  size_t count = 1;
};

/// Grows the trees of a run's first steps: all of them, unless that would take more than about a second. Each of those
/// trees is the same under any limits from the survey's sizes up to `sharing`'s.
TreeSurvey survey_trees(const Dataset& dataset, const Sharing& sharing, const SurveyedSteps& steps);

/// The most tokens in a microbatch of those steps, where nothing is shared. If they are too many to read in a few
/// seconds, it is the most that one could have.
size_t fullest_microbatch(const Dataset& dataset, const SurveyedSteps& steps);

}  // namespace stagecoach
