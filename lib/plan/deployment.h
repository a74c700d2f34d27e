#pragma once

#include "plan/planner.h"

namespace stagecoach {

/// The rate that is assumed between the ranks of one host.
inline constexpr double kSharedMemoryGigabits = 40;

struct Cluster {
  size_t nodes = 1;
  size_t cores_per_node = 1;
  /// What the job may use of each node.
  size_t bytes_per_node = 0;
  double gigabits_per_second = 10;
  double core_gflops = 90;
  /// One way.
  double latency_seconds = 50e-6;
};

/// How to spread a job over a cluster's nodes.
struct Deployment {
  size_t nodes = 0;
  size_t ranks_per_node = 0;
  PlanRequest request;
  Plan plan;
  double tokens_per_second = 0;

  size_t ranks() const { return nodes * ranks_per_node; }
};

/// The step's sizes for so many replicas, and for pieces of so many tokens if those are given and the run allows them.
using SizesFor = FunctionRef<StepSizes(size_t replicas, std::optional<size_t> piece_tokens)>;

/// The fastest split found of all the cluster's cores into replicas, ranks and threads that fits its memory.
std::optional<Deployment> recommend(const Model& model, const Cluster& cluster, const PlanChoices& choices,
                                    SizesFor sizes_for);

}  // namespace stagecoach
