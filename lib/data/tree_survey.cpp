#include "data/tree_survey.h"

namespace stagecoach {

void TreeSurvey::include(const TreeSurvey& other) {
  for (size_t TreeSurvey::*most : {&TreeSurvey::prefix_tokens, &TreeSurvey::prefix_spans, &TreeSurvey::tokens,
                                   &TreeSurvey::spans, &TreeSurvey::targets}) {
    this->*most = std::max(this->*most, other.*most);
  }
  complete = complete && other.complete;
}

TreeSurvey survey_trees(const Dataset& dataset, const Sharing& sharing, const SurveyedSteps& steps) {
  constexpr size_t kMostTokens = 64 * kMiB;
  constexpr size_t kMostSamples = 256 * kKiB;
  Sampler sampler(dataset, steps.shuffle, steps.seed);
  Batch batch;
  TreeSurvey survey;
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
    for (const SpanTree& tree : batch.trees) {
      for (size_t microbatch = 0; microbatch < tree.microbatches(); ++microbatch) {
        survey.include({.prefix_tokens = tree.first_row(tree.prefixes),
                        .prefix_spans = tree.starts[tree.prefixes].span,
                        .targets = tree.targets_in(microbatch).size()});
        if (microbatch < tree.prefixes) continue;
        const Sequences own = tree.view(microbatch);
        survey.include({.tokens = own.tokens(), .spans = own.count()});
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

}  // namespace stagecoach
