#include "data/tree_survey.h"

namespace stagecoach {

TreeSurvey survey_trees(const Dataset& dataset, const Sharing& sharing, const SurveyedSteps& steps) {
  constexpr size_t kMostTokens = 64 * kMiB;
  constexpr size_t kMostSamples = 256 * kKiB;
  Sampler sampler(dataset, steps.shuffle, steps.seed);
  Batch batch;
  TreeSurvey survey;
  const auto raise = [](size_t& most, size_t seen) { most = std::max(most, seen); };
  size_t step = 0;
  size_t tokens = 0;
  size_t computed = 0;
  size_t own_tokens = 0;
  size_t microbatches = 0;
  for (size_t position = 0; step < steps.count && tokens < kMostTokens && position < kMostSamples; ++step) {
    sampler.fill(position, steps.batch_size, steps.microbatch_size, sharing, batch);
    position += batch.samples();
    tokens += batch.tokens.size();
    computed += batch.computed_tokens();
    microbatches += batch.microbatches();
    raise(survey.batch_targets, batch.targets());
    for (const SpanTree& tree : batch.trees) {
      for (size_t microbatch = 0; microbatch < tree.microbatches(); ++microbatch) {
        raise(survey.prefix_tokens, tree.first_row(tree.prefixes));
        raise(survey.prefix_spans, tree.starts[tree.prefixes].span);
        raise(survey.targets, tree.targets_in(microbatch).size());
        if (microbatch < tree.prefixes) continue;
        const Sequences own = tree.view(microbatch);
        raise(survey.tokens, own.tokens());
        raise(survey.spans, own.count());
        own_tokens += own.tokens();
      }
    }
  }
  survey.typical_tokens = ceil_div(own_tokens, std::max<size_t>(microbatches, 1));
  survey.computed_share = ratio(computed, tokens);
  survey.tokens_per_own_token = ratio(tokens, own_tokens);
  survey.complete = step == steps.count;
  return survey;
}

size_t fullest_microbatch(const Dataset& dataset, const SurveyedSteps& steps) {
  constexpr size_t kMostSamples = kMiB;
  if (steps.count > kMostSamples / steps.batch_size) return steps.microbatch_size * dataset.summary().longest_sample;
  Sampler sampler(dataset, steps.shuffle, steps.seed);
  Batch batch;
  size_t most = 0;
  for (size_t step = 0, position = 0; step < steps.count; ++step, position += batch.samples()) {
    sampler.fill(position, steps.batch_size, steps.microbatch_size, batch);
    for (size_t index = 0; index < batch.microbatches(); ++index) {
      const std::vector<size_t>& starts = batch.microbatch_starts;
      most = std::max(most, batch.offsets[starts[index + 1]] - batch.offsets[starts[index]]);
    }
  }
  return most;
}

}  // namespace stagecoach
