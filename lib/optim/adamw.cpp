#include "optim/update_rule.h"

#include "kernels/adamw.h"

namespace stagecoach {

namespace {

void apply_adamw(const Threads& threads, const OptimizerSettings& settings, const Update& update) {
  const AdamWStep step{.step = update.step,
                       .learning_rate = update.learning_rate,
                       .beta1 = settings.beta1,
                       .beta2 = settings.beta2,
                       .weight_decay = update.weight_decay,
                       .gradient_scale = update.gradient_scale};
  const AdamWState state{update.weights, update.gradients, update.state(0), update.state(1), update.first};
  (update.format.is_floats() ? adamw_update : adamw_8bit_update)(threads, step, state);
}

}  // namespace

const UpdateRule& adamw() {
  static const UpdateRule kRule{"adamw", {"first_moment", "second_moment"}, {}, apply_adamw};
  return kRule;
}

const UpdateRule& adamw_8bit() {
  static const UpdateRule kRule{
      "adamw-8bit", adamw().state_names, {kMomentBlock, kMomentBlockWords, "_8bit"}, apply_adamw};
  return kRule;
}

}  // namespace stagecoach
