#pragma once

#include "plan/memory_model.h"
#include "schedules/simulator.h"

namespace stagecoach {

/// A way to run a step, and what it is expected to take.
struct Plan {
  Schedule schedule;
  Layout layout;
  /// For each rank of one pipeline.
  std::vector<RankMemory> memory;
  /// The rank whose memory is the greatest share of its budget, and that share.
  size_t tightest_rank = 0;
  double memory_usage = 0;
  /// The step's length and each rank's work in it, in one core's operations.
  double operations = 0;
  std::vector<double> busy;
  /// Why this schedule, if it was chosen.
  std::string reason;

  bool fits() const { return memory_usage <= 1; }
  /// The stages on each rank, under a generator.
  size_t chunks() const { return layout.stages.size() / schedule.ranks(); }
  size_t fullest_bytes() const;
  double idle_share() const;
};

/// A rank's speed, in cores. Threads do not add up perfectly.
double speed_of_threads(size_t threads);

/// Weighs layouts of one model under one schedule, from operation counts and the request's timings, so that every rank
/// comes to the same answer.
class Estimator {
 public:
  /// `model` and `request` must outlive it.
  Estimator(const Model& model, const PlanRequest& request, Schedule schedule);
  Estimator(const Estimator&) = delete;
  Estimator& operator=(const Estimator&) = delete;

  const Model& model() const { return model_; }
  const PlanRequest& request() const { return request_; }
  const Schedule& schedule() const { return schedule_; }
  const Schedule& in_pieces() const { return in_pieces_; }
  const LayerNeeds& needs() const { return needs_; }
  const MemoryModel& memory_model() const { return memory_model_; }
  double speed(size_t rank) const {
    return speed_of_threads(request_.ranks[rank].threads) / request_.ranks[rank].mean_pace();
  }

  /// Sets the plan's memory figures from its layout.
  void weigh_memory(Plan& plan) const;
  Costs stage_costs(const Layout& layout) const;
  /// Sets its `busy`, which is quick, and a floor under its `operations`.
  void weigh_work(Plan& plan) const;
  /// Sets its `operations` by simulating the step. After `weigh_work`.
  void weigh_time(Plan& plan) const;
  /// All figures, with the schedule.
  Plan weigh(Layout layout) const;

 private:
  std::vector<StageCost> stage_costs(const MicrobatchNeeds& needs, const Layout& layout, double scale) const;
  /// The optimizer, and what the `timeline` does not hide of the replicas' exchange, on the rank where they take
  /// longest. Without one, it is a floor.
  double closing_operations(const Plan& plan, const Timeline* timeline) const;

  const Model& model_;
  const PlanRequest& request_;
  Schedule schedule_;
  LayerNeeds needs_;
  /// The microbatches of a round, and `schedule_` for their pieces.
  size_t round_;
  Schedule in_pieces_;
  MemoryModel memory_model_;
  /// That with the prefix microbatches, if there are any.
  Schedule whole_;
};

}  // namespace stagecoach
