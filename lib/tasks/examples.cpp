#include "tasks/table.h"

namespace stagecoach {
namespace {

/// Supervised fine-tuning: predicts a prompt's completion, or the assistant's turns of a chat.
class ExampleTask final : public Task {
 public:
  std::string_view name() const override { return "examples"; }
  bool accepts(DataKind kind, const GivenOptions& /*given*/) const override { return kind == DataKind::kExamples; }
  TaskDefaults defaults() const override { return {.seq_len = 1024}; }
};

}  // namespace

std::unique_ptr<Task> make_example_task() { return std::make_unique<ExampleTask>(); }

}  // namespace stagecoach
