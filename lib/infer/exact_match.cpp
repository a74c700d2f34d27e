#include "infer/exact_match.h"

#include "base/units.h"
#include "infer/bulk_job.h"

namespace stagecoach {

AnswerScores score_answers(World& world, const InferenceSettings& settings, std::optional<size_t> max_tokens) {
  constexpr size_t kReasoningTokens = 1024;
  // The pass for the loss gives the warnings.
  BulkJob job(world, Console(false), settings, true);
  const BulkJob::Outline& outline = job.outline();
  const size_t most = max_tokens.value_or(outline.longest_expected + outline.longest_expected / 4 + 4 +
                                          (outline.may_reason ? kReasoningTokens : 0));

  AnswerScorer scorer(job.labels());
  size_t cut = 0;
  const Console console(world.is_root());
  job.run(console, {.max_tokens = most, .sampling = {}},
          [&](BulkJob::Questions questions, std::span<const Answer> answers) {
            for (size_t index = 0; index < answers.size(); ++index) {
              scorer.add(questions[index].expected.value_or(""), answers[index].text);
              cut += answers[index].finish != FinishReason::kStop && !answers[index].reasoning.empty() ? 1 : 0;
            }
          });
  if (cut > 0) {
    console.warn(fmt::format("{} used up --max-tokens {} after reasoning. Raise it.", plural(cut, "answer"), most));
  }
  return scorer.scores();
}

}  // namespace stagecoach
