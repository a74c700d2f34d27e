#include "tasks/table.h"

namespace stagecoach {
namespace {

/// Predicts every token of plain text, in windows.
class TextTask final : public Task {
 public:
  std::string_view name() const override { return "text"; }
  bool accepts(DataKind kind) const override { return kind == DataKind::kText; }
  size_t default_seq_len() const override { return kUsualWindow; }
  /// `plan` does not count the windows, and must find the same batch size.
  TaskRecipe recipe(const RecipeInputs& inputs) const override {
    TaskRecipe recipe = next_token_recipe(inputs);
    recipe.batch_size = TaskRecipe().batch_size;
    return recipe;
  }
};

}  // namespace

std::unique_ptr<Task> make_text_task() { return std::make_unique<TextTask>(); }

}  // namespace stagecoach
