#include "train/setup/sharing_choice.h"

#include "train/setup/defaults.h"

namespace stagecoach {

std::optional<SharedSizes> choose_sharing(const Settings& settings, const Model& model, const StepSizes& sizes,
                                          const Dataset& data, const Dataset* validation) {
  // The prefixes' activations are held for the whole step, so they get the room of a few sequences.
  constexpr size_t kPrefixSequences = 4;
  constexpr size_t kLeastPrefixRoom = 2048;
  // Where the sizes will change, the limits must still not depend on the run's length.
  constexpr size_t kDynamicSteps = 64;
  const DataSummary& summary = data.summary();
  if (!settings.shares_prefixes() || !summary.examples) return std::nullopt;

  const size_t long_after = model.spec().default_block.long_rope_after;
  SharedSizes shared{{.replicas = sizes.replicas,
                      .long_after = long_after,
                      .keeps_every_token = model.spec().mixture_blocks > 0,
                      .keeps_microbatches = model.spec().mixture_blocks > 0 && model.options().router_loss > 0,
                      .common_tokens = sizes.seq_len > long_after ? 0 : summary.common_tokens,
                      .most_prefix_tokens = std::max(kPrefixSequences * sizes.seq_len, kLeastPrefixRoom)},
                     summary.preferences ? 2U : 1U};
  const auto in_order = [&](const Dataset& set) -> SurveyedSteps {
    return {false, 0, sizes.batch_size, sizes.microbatch_size, ceil_div(set.summary().samples, sizes.batch_size)};
  };
  const bool dynamic = settings.sizes.dynamic != DynamicBatching::kOff;
  const SurveyedSteps trained{settings.shuffle, settings.seed, sizes.batch_size, sizes.microbatch_size,
                              dynamic ? kDynamicSteps : planned_steps(settings, summary.samples)};
  shared.survey = survey_trees(data, shared.rules, model.options().training ? trained : in_order(data));
  if (validation) shared.survey.include(survey_trees(*validation, shared.rules, in_order(*validation)));
  shared.survey.complete = shared.survey.complete && !dynamic;
  shared.surveyed_batch_size = sizes.batch_size;
  shared.surveyed_microbatch_size = sizes.microbatch_size;
  shared.rules.most_prefix_tokens = shared.survey.prefix_tokens;
  shared.rules.most_prefix_spans = shared.survey.prefix_spans;
  return shared;
}

}  // namespace stagecoach
