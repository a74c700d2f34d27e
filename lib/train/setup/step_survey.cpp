#include "train/setup/step_survey.h"

#include "base/machine.h"
#include "train/setup/defaults.h"

namespace stagecoach {
namespace {

bool is_recurrent(const ModelSpec& spec) {
  for (size_t block = 0; block < spec.blocks; ++block) {
    if (spec.block(block).attention.sublayer) return true;
  }
  return false;
}

SharedSizes surveyed(const Model& model, const Dataset& data, size_t replicas, const SurveyedSteps& steps) {
  // The prefixes' activations are held for the whole step, so they get the room of a few sequences.
  constexpr size_t kPrefixSequences = 4;
  constexpr size_t kLeastPrefixRoom = 2048;
  const DataSummary& summary = data.summary();
  const size_t long_after = model.spec().default_block.long_rope_after;
  Sharing rules{
      .replicas = replicas,
      .long_after = long_after,
      .keeps_every_token = model.spec().mixture_blocks > 0,
      .keeps_microbatches = model.spec().mixture_blocks > 0 && model.options().router_loss > 0,
      .keeps_states = is_recurrent(model.spec()),
      .common_tokens = summary.longest_sample + summary.drawn.most_tokens > long_after ? 0 : summary.common_tokens,
      .most_prefix_tokens = std::max(kPrefixSequences * summary.longest_sample, kLeastPrefixRoom)};
  const TreeSurvey survey = survey_trees(data, rules, steps);
  rules.most_prefix_tokens = survey.prefix_tokens;
  rules.most_prefix_spans = survey.prefix_spans;
  trim_heap();
  return {rules, summary.sequences_per_sample, survey, steps.batch_size, steps.microbatch_size};
}

SurveyedSteps one_pass(const Dataset& data, size_t batch_size, size_t microbatch_size) {
  const DataSummary& summary = data.summary();
  if (!summary.scores_sources) return {false, 0, batch_size, microbatch_size, ceil_div(summary.samples, batch_size)};
  size_t steps = 0;
  for (const SourceSamples& source : summary.sources) steps += ceil_div(source.samples.size(), batch_size);
  return {false, 0, batch_size, microbatch_size, steps};
}

/// A typical sample's tokens, beyond those that all start with.
size_t own_tokens(const Dataset& data) {
  const DataProfile profile = DataProfile::of(data.summary(), data.summary().longest_sample);
  return profile.typical - profile.examples * profile.common_tokens;
}

StepSizes with_fullest(StepSizes sizes, const Settings& settings, bool training, const Dataset& data,
                       const Dataset* validation) {
  const auto pass = [&](const Dataset& some) { return one_pass(some, sizes.batch_size, sizes.microbatch_size); };
  SurveyedSteps steps = pass(data);
  size_t tokens = validation ? fullest_microbatch(*validation, pass(*validation)) : 0;
  if (training) {
    // A task may take a shuffled pass before the first step, as a new head does.
    steps.shuffle = true;
    steps.seed = settings.seed;
    const size_t planned = planned_steps(settings, data.summary().samples);
    if (!settings.shuffle || planned < steps.count) tokens = std::max(tokens, fullest_microbatch(data, steps));
    steps.shuffle = settings.shuffle;
    steps.count = planned;
  }
  sizes.fullest = {std::max(tokens, fullest_microbatch(data, steps)), sizes.batch_size, sizes.microbatch_size};
  return sizes;
}

}  // namespace

StepSizes survey_steps(StepSizes sizes, const Settings& settings, const Model& model, const Dataset& data,
                       const Dataset* validation) {
  // Where the sizes will change, the limits must still not depend on the run's length.
  constexpr size_t kDynamicSteps = 64;
  const DataSummary& summary = data.summary();
  const bool dynamic = settings.sizes.dynamic != DynamicBatching::kOff;
  if (summary.use != ModelUse::kGenerate) {
    return dynamic ? sizes : with_fullest(sizes, settings, model.options().training, data, validation);
  }
  if (!settings.shares_prefixes() || !summary.examples) return sizes;

  const SurveyedSteps trained{settings.shuffle, settings.seed, sizes.batch_size, sizes.microbatch_size,
                              dynamic ? kDynamicSteps : planned_steps(settings, summary.samples)};
  SharedSizes shared =
      surveyed(model, data, sizes.replicas,
               model.options().training ? trained : one_pass(data, sizes.batch_size, sizes.microbatch_size));
  shared.survey.complete = shared.survey.complete && !dynamic;
  if (const DrawnAnswers& drawn = summary.drawn; drawn.count > 0) {
    // The survey saw only the prompts, and a validation needs no trees.
    shared.sequences = drawn.count;
    shared.survey.complete = false;
    const size_t prompts = summary.longest_sample + drawn.most_tokens > shared.rules.long_after ? 2 : 1;
    shared.sample_rows = prompts * summary.longest_sample + drawn.count * drawn.most_tokens;
    const double own = static_cast<double>(drawn.count * drawn.most_tokens);
    const double prompt = ratio(summary.tokens, summary.samples);
    shared.survey.computed_share =
        (shared.survey.computed_share * prompt + own) / (static_cast<double>(drawn.count) * prompt + own);
    sizes.sharing = shared;
    return sizes;
  }
  sizes.sharing = shared;
  sizes.seq_len = summary.longest_sample;
  if (!validation) return sizes;

  // If its samples have less in common, fewer of them make a microbatch of as many tokens.
  const size_t microbatch_size =
      std::min(sizes.microbatch_size, ceil_div(sizes.microbatch_size * own_tokens(data), own_tokens(*validation)));
  sizes.held_out = HeldOutSizes{
      validation->summary().longest_sample,
      surveyed(model, *validation, sizes.replicas, one_pass(*validation, sizes.batch_size, microbatch_size))};
  return sizes;
}

}  // namespace stagecoach
