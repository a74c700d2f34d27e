#pragma once

#include "comm/world.h"
#include "infer/inference_settings.h"
#include "tasks/answer_scores.h"

namespace stagecoach {

/// Of greedy answers, and whole only on rank 0. Without `max_tokens`, an answer may be a little longer than the longest
/// expected one.
AnswerScores score_answers(World& world, const InferenceSettings& settings, std::optional<size_t> max_tokens);

}  // namespace stagecoach
