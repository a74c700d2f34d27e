#include "memory/dynamic_batching.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

namespace stagecoach {
namespace {

using Trial = DynamicBatchingState::Trial;

constexpr size_t kStepsPerTrial = 3;
/// A size must beat the best so far by this factor: less is noise.
constexpr double kClearGain = 1.015;

}  // namespace

DynamicBatchingManager::DynamicBatchingManager(DynamicBatchingConfig config) : config_(std::move(config)) {
  if (config_.min_batch_size == 0 || config_.initial_batch_size < config_.min_batch_size ||
      config_.initial_batch_size > config_.max_batch_size) {
    throw std::invalid_argument(
        fmt::format("dynamic batching needs 1 <= least <= initial <= greatest size, not {}, {} and {}",
                    config_.min_batch_size, config_.initial_batch_size, config_.max_batch_size));
  }
  state_.history = {{0, config_.initial_batch_size, "the initial size"}};
  state_.ceiling = config_.max_batch_size;
}

void DynamicBatchingManager::restore(DynamicBatchingState state) {
  state_ = std::move(state);
  state_.ceiling = config_.max_batch_size;
  const auto too_large = [&](size_t size) {
    return size > config_.max_batch_size || (config_.predict_memory_usage && config_.predict_memory_usage(size) > 1);
  };
  size_t size = std::clamp(get_current_batch_size(), config_.min_batch_size, config_.max_batch_size);
  while (size > config_.min_batch_size && too_large(size)) --size;
  // The search ends by going back to its best trial, so each must still be allowed.
  std::erase_if(state_.trials,
                [&](const Trial& trial) { return trial.size < config_.min_batch_size || too_large(trial.size); });
  change(size, "the limits or the memory budget changed");
}

void DynamicBatchingManager::update_step(double memory_usage, double performance_score, double speed) {
  ++state_.steps;
  state_.memory_sum += memory_usage;
  state_.performance_sum += performance_score;
  const size_t size = get_current_batch_size();
  if (memory_usage > config_.memory_threshold) {
    if (size == config_.min_batch_size) return;
    state_.ceiling = std::max(size - std::min(stride(), size), config_.min_batch_size);
    std::erase_if(state_.trials, [&](const Trial& trial) { return trial.size > state_.ceiling; });
    change(state_.ceiling, fmt::format("memory use was {:.0f}% of the budget, above {:.0f}%", 100 * memory_usage,
                                       100 * config_.memory_threshold));
  } else if (config_.goal == DynamicBatchingConfig::Goal::kSpeed) {
    seek_speed(memory_usage, speed);
  } else {
    grow_if_idle(memory_usage, performance_score);
  }
}

size_t DynamicBatchingManager::stride() const {
  return std::max<size_t>(1,
                          static_cast<size_t>(static_cast<double>(get_current_batch_size()) * config_.adaptation_rate));
}

bool DynamicBatchingManager::has_room(size_t size, double memory_usage) const {
  if (size > state_.ceiling) return false;
  if (!config_.predict_memory_usage) return true;
  // Where the model is too low at this size, it is taken to be as much too low at the next.
  const double correction = std::max(1.0, ratio(memory_usage, config_.predict_memory_usage(get_current_batch_size())));
  return config_.predict_memory_usage(size) * correction <= config_.memory_threshold;
}

void DynamicBatchingManager::grow_if_idle(double memory_usage, double performance_score) {
  if (performance_score >= config_.performance_threshold) return;
  const size_t size = get_current_batch_size();
  size_t next = std::min(size + stride(), state_.ceiling);
  while (next > size && !has_room(next, memory_usage)) --next;
  if (next <= size) return;
  change(next, fmt::format("the ranks computed for {:.0f}% of the step, under {:.0f}%, and memory has room",
                           100 * performance_score, 100 * config_.performance_threshold));
}

void DynamicBatchingManager::seek_speed(double memory_usage, double speed) {
  if (state_.settled || speed <= 0) return;
  std::vector<Trial>& trials = state_.trials;
  if (trials.empty() || trials.back().size != get_current_batch_size()) trials.push_back({get_current_batch_size()});
  trials.back().speed = std::max(trials.back().speed, speed);
  if (++trials.back().steps < kStepsPerTrial) return;

  Trial best = trials.front();
  for (const Trial& trial : trials) best = trial.speed > best.speed * kClearGain ? trial : best;
  const size_t doubled = std::min(2 * best.size, config_.max_batch_size);
  const size_t halved = std::max(ceil_div(best.size, 2), config_.min_batch_size);
  for (const size_t next : {doubled, halved}) {
    if (std::ranges::count(trials, next, &Trial::size) > 0 || (next > best.size && !has_room(next, memory_usage))) {
      continue;
    }
    return change(next, fmt::format("trying it against {:.0f} tokens/s at {}", best.speed, best.size));
  }
  state_.settled = true;
  change(best.size, fmt::format("the fastest of {} sizes tried, at {:.0f} tokens/s", trials.size(), best.speed));
}

void DynamicBatchingManager::change(size_t size, std::string reason) {
  if (size != get_current_batch_size()) state_.history.push_back({state_.steps, size, std::move(reason)});
}

std::vector<std::pair<size_t, size_t>> DynamicBatchingManager::get_batch_size_history() const {
  std::vector<std::pair<size_t, size_t>> history;
  history.reserve(state_.history.size());
  for (const BatchSizeChange& entry : state_.history) history.emplace_back(entry.step, entry.size);
  return history;
}

DynamicBatchingReport DynamicBatchingManager::generate_report() const {
  const double memory = ratio(state_.memory_sum, state_.steps);
  return {.current_batch_size = get_current_batch_size(),
          .step_count = state_.steps,
          .avg_memory_usage = memory,
          .avg_performance = ratio(state_.performance_sum, state_.steps),
          .memory_efficiency = ratio(memory, config_.memory_threshold),
          .batch_size_changes = state_.history.size() - 1,
          .history = state_.history};
}

}  // namespace stagecoach
