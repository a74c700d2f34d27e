#pragma once

#include "base/numbers.h"
#include "data/answer_kind.h"

namespace stagecoach {

/// All that a task's defaults may depend on.
struct RecipeInputs {
  /// 0 if the data has not been read.
  size_t samples = 0;
  AnswerKind answers = AnswerKind::kFreeText;
  bool pretrained = false;
  bool lora = false;
  size_t width = 0;
};

struct TaskRecipe {
  double rate = 0;
  size_t batch_size = 16;
  size_t epochs = 1;
  /// A small file gets more epochs, up to `most_epochs`, until the run has so many steps.
  size_t least_steps = 0;
  size_t most_epochs = 1;
};

/// For next-token prediction. docs/fine-tuning.md has the rule, and the sweep that it comes from.
TaskRecipe next_token_recipe(const RecipeInputs& inputs);

/// docs/encoders.md has the rule, and the runs that it was tried on.
TaskRecipe classifier_recipe(const RecipeInputs& inputs);

/// `rate`, for a model up to so wide. Wider ones want smaller steps.
double rate_for_width(double rate, size_t usual_width, const RecipeInputs& inputs);

}  // namespace stagecoach
