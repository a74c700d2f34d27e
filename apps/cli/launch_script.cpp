#include "cli/launch_script.h"

#include <fmt/core.h>

#include <cmath>

#include "base/strings.h"
#include "comm/launcher.h"

namespace stagecoach {
namespace {

std::string launch(const Deployment& deployment, GivenOptions options, std::string_view hosts) {
  const RankLimits& rank = deployment.request.ranks.front();
  options.try_emplace("data", std::vector<std::string>{"data.txt"});
  options["replicas"] = {std::to_string(deployment.request.sizes.replicas)};
  const PieceRule& pieces = deployment.request.sizes.pieces;
  if (pieces.cuts()) options["piece-tokens"] = {std::to_string(pieces.tokens)};
  // `train` times the network that it finds, so its `auto` might choose another.
  const PlanChoices& choices = deployment.request.choices;
  options["schedule"] = {choices.schedule};
  if (choices.chunks) options["chunks"] = {std::to_string(*choices.chunks)};
  options["threads"] = {std::to_string(rank.threads)};
  options["memory-budget"] = {fmt::format("{}MiB", rank.budget_bytes / kMiB)};
  return fmt::format("{} -n {}{} --map-by ppr:{}:node:pe={} --bind-to core stagecoach train {}", mpirun_name(),
                     deployment.ranks(), hosts, deployment.ranks_per_node, rank.threads, shell_words(options));
}

}  // namespace

std::string mpirun_line(const Deployment& deployment, GivenOptions options) {
  return launch(deployment, std::move(options), deployment.nodes > 1 ? " --hostfile hosts" : "");
}

std::string slurm_script(const Deployment& deployment, const Settings& settings,
                         const std::vector<std::string>& notes) {
  std::string comments;
  for (const std::string& note : notes) comments += "# " + note + "\n";
  constexpr size_t kSpareMinutes = 10;
  const double limit = settings.time_limit_seconds.value_or(12 * 3600);
  GivenOptions options = settings.given;
  options.try_emplace("resume");
  options.try_emplace("time-limit", std::vector<std::string>{"12h"});
  const RankLimits& rank = deployment.request.ranks.front();
  return fmt::format(R"script(#!/bin/bash
#SBATCH --job-name=stagecoach
#SBATCH --nodes={}
#SBATCH --ntasks-per-node={}
#SBATCH --cpus-per-task={}
#SBATCH --hint=nomultithread
#SBATCH --mem={}M
#SBATCH --time={}
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append
{}set -eu

# mpirun starts one task on each other node, and this would confine all of that node's ranks to the task's cores.
unset SRUN_CPUS_PER_TASK

{} &
job=$!
# Slurm signals this script five minutes before its limit. mpirun passes that on, and the run saves and stops.
trap 'kill -USR1 "$job"; signalled=1' USR1
until signalled=; wait "$job"; do
  status=$?
  [ -z "$signalled" ] || continue
  # The signal ended a rank that was still loading, before any work.
  [ "$status" != 138 ] || exec scontrol requeue "$SLURM_JOB_ID"
  exit "$status"
done

if [ "$(cat -- {})" = stopped ]; then
  scontrol requeue "$SLURM_JOB_ID"
fi
)script",
                     deployment.nodes, deployment.ranks_per_node, rank.threads,
                     deployment.ranks_per_node * rank.budget_bytes / kMiB * 21 / 20,
                     static_cast<size_t>(std::ceil(limit / 60)) + kSpareMinutes, comments,
                     launch(deployment, options, ""), shell_quote((settings.save.out / "status").string()));
}

}  // namespace stagecoach
