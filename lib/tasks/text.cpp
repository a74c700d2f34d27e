#include "tasks/table.h"

namespace stagecoach {
namespace {

/// Predicts every token of plain text, in windows.
class TextTask final : public Task {
 public:
  std::string_view name() const override { return "text"; }
  bool accepts(DataKind kind, const GivenOptions& /*given*/) const override { return kind == DataKind::kText; }
  TaskDefaults defaults() const override { return {.seq_len = 256}; }
};

}  // namespace

std::unique_ptr<Task> make_text_task() { return std::make_unique<TextTask>(); }

}  // namespace stagecoach
