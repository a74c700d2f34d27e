#include "tasks/recipe.h"

#include <fmt/core.h>
#include <algorithm>
#include <string>

namespace stagecoach {

namespace {

/// The sweep's models are up to so wide.
constexpr size_t kSweptWidth = 768;

TaskRecipe from_random_weights(const RecipeInputs& inputs) {
  if (inputs.lora) return {2e-4};
  return {inputs.width <= 512 ? 1e-3 : inputs.width <= 1024 ? 6e-4 : 3e-4};
}

}  // namespace

double rate_for_width(double rate, size_t usual_width, const RecipeInputs& inputs) {
  return std::stod(fmt::format("{:.1e}", rate * std::min(1.0, ratio(usual_width, inputs.width))));
}

TaskRecipe next_token_recipe(const RecipeInputs& inputs) {
  if (!inputs.pretrained) return from_random_weights(inputs);
  // Where there is one right answer, a model gains from more and larger steps. Free text is soon learnt by heart.
  const bool exact = inputs.answers != AnswerKind::kFreeText;
  const double lora_rate = exact ? 2e-3 : 1e-3;
  const double full_rate = inputs.answers == AnswerKind::kJson ? 2e-4 : 1e-4;
  const double rate = inputs.lora ? lora_rate : full_rate;
  const bool small = inputs.samples < 2000;
  TaskRecipe recipe{rate_for_width(rate, kSweptWidth, inputs), small ? 8U : 16U};
  if (exact) recipe.epochs = small ? 4 : inputs.answers == AnswerKind::kLabels && inputs.samples < 20'000 ? 2 : 1;
  recipe.least_steps = exact ? 150 : 75;
  recipe.most_epochs = exact ? 20 : 3;
  return recipe;
}

TaskRecipe classifier_recipe(const RecipeInputs& inputs) {
  if (!inputs.pretrained) return {next_token_recipe(inputs).rate, 32, 3};
  return {rate_for_width(inputs.lora ? 2e-3 : 1.5e-4, 384, inputs), inputs.samples < 2000 ? 16U : 32U,
          inputs.samples < 100'000 ? 3U : 1U, 200, 10};
}

}  // namespace stagecoach
