#include "optim/learning_rate.h"

#include <cmath>
#include <numbers>

namespace stagecoach {

double LearningRate::at(size_t step, double progress) const {
  if (step <= warmup_steps) return peak * ratio(step, warmup_steps);
  if (decay == Decay::kConstant) return peak;
  const double left = decay == Decay::kLinear ? 1 - progress : (1 + std::cos(std::numbers::pi * progress)) / 2;
  return std::lerp(least, peak, left);
}

}  // namespace stagecoach
