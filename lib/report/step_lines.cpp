#include "report/step_lines.h"

namespace stagecoach {

void StepLines::add(const StepRecord& record, size_t total) {
  const bool routine = ++taken_ > 10 && total > 100 && record.step < total && !record.validation_loss;
  if (routine && since_line_.seconds() < 2) return;
  since_line_ = {};
  console_.say(
      "step {}/{}  loss {:.4f}  grad norm {:.3f}  lr {:.2e}  {} tokens/s  {} left{}{}", record.step, total, record.loss,
      record.grad_norm, record.learning_rate, format_count(static_cast<size_t>(record.tokens_per_second())),
      format_duration(since_start_.seconds() * ratio(total - record.step, taken_)),
      record.metrics.empty() ? "" : "  " + describe_metrics(record.metrics),
      record.validation_loss
          ? fmt::format("  validation loss {:.4f}{}{}", *record.validation_loss,
                        record.validation_metrics.empty() ? "" : ", ", describe_metrics(record.validation_metrics))
          : "");
}

}  // namespace stagecoach
