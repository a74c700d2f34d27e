#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/machine.h"
#include "cli/job_options.h"
#include "cli/launch_script.h"
#include "cli/output.h"
#include "plan/advice.h"
#include "report/plan_text.h"
#include "report/table.h"
#include "train/setup/forecast.h"
#include "train/setup/hosts.h"

namespace stagecoach {
namespace {

struct PlanOptions {
  Settings settings;
  std::optional<size_t> ranks;
  std::optional<size_t> nodes;
  Cluster cluster{1, available_cores(), usable_bytes(host_memory_bytes()), 10, typical_core_gflops()};
  bool json = false;
  bool slurm = false;
};

Json plan_json(const Model& model, const PlanRequest& request, const Plan& plan, double core_gflops) {
  Json json = {{"fits", plan.fits()},
               {"tokens_per_second", tokens_per_second(request, plan, core_gflops)},
               {"parameters", model.own_parameters()},
               {"schedule", plan.schedule.name},
               {"replicas", request.shape.replicas},
               {"microbatch_size", request.shape.microbatch_size}};
  for (size_t rank = 0; rank < request.ranks.size() * request.shape.replicas; ++rank) {
    const size_t place = rank % request.ranks.size();
    const RankMemory& memory = plan.memory[place];
    std::vector<size_t> recomputed = plan.layout.layers_on(place);
    std::erase_if(recomputed, [&](size_t layer) { return !plan.layout.recomputed[layer]; });
    json["per_rank"].push_back({{"rank", rank},
                                {"blocks", plan.layout.blocks_on(place)},
                                {"holds", describe_holdings(model.spec(), plan.layout, place)},
                                {"recomputed_layers", recomputed},
                                {"threads", request.ranks[place].threads},
                                {"budget_bytes", request.ranks[place].budget_bytes},
                                {"peak_rss_bytes", memory.total()},
                                {"state_bytes", memory.state()},
                                {"activation_bytes", memory.activations + memory.transfers}});
  }
  if (plan.fits()) return json;
  const std::optional<size_t> ranks = fewest_ranks(model, request);
  json["least_budget_bytes"] = least_budget(plan);
  json["fewest_ranks"] = ranks ? Json(*ranks * request.shape.replicas) : Json();
  return json;
}

std::string format_speed(double speed) { return fmt::format("{:.{}f}", speed, speed < 10 ? 2 : 0); }

std::string outlook(const Model& model, const PlanRequest& request, const Plan& plan, double core_gflops) {
  if (!plan.fits()) return "\nIt does not fit: " + explain_misfit(model, request, plan) + "\n";
  return fmt::format(
      "\nIt fits. Expect about {} tokens/s at {:g} GFLOP/s a core, with the ranks idle {:.0f}% of the time.\n",
      format_speed(tokens_per_second(request, plan, core_gflops)), core_gflops, 100 * plan.idle_share());
}

void plan_for_ranks(const PlanOptions& options, const Forecast& forecast) {
  const Model& model = forecast.model();
  const PlanRequest request = forecast.request_for(options.ranks.value_or(options.settings.replicas));
  const Plan plan = make_plan(model, request);
  if (options.json) return print(dump_json(plan_json(model, request, plan, options.cluster.core_gflops), 1) + "\n");
  print(describe_plan(forecast.source(), model, request, plan) +
        outlook(model, request, plan, options.cluster.core_gflops));
  if (const auto warning = imbalance_warning(request, plan)) Console(true).warn(*warning);
}

/// The speed on 1, 2, 4... of the nodes.
std::string scaling_table(const Forecast& forecast, Cluster cluster, const Deployment& whole) {
  Table table({"nodes", "ranks", "replicas", "threads", "tokens/s", "per node"});
  for (cluster.nodes = 1; cluster.nodes < 2 * whole.nodes; cluster.nodes *= 2) {
    const std::optional<Deployment> some = cluster.nodes < whole.nodes ? forecast.deploy_on(cluster) : whole;
    if (!some) continue;
    table.add({std::to_string(some->nodes), std::to_string(some->ranks()), std::to_string(some->request.shape.replicas),
               std::to_string(some->request.ranks[0].threads), format_speed(some->tokens_per_second),
               format_speed(ratio(some->tokens_per_second, some->nodes))});
  }
  return "\nExpected scaling\n" + table.text();
}

void plan_for_nodes(const PlanOptions& options, const Forecast& forecast) {
  const Cluster& cluster = options.cluster;
  const std::optional<Deployment> best = forecast.deploy_on(cluster);
  if (!best) {
    throw InputError(
        "no split of --nodes {} with {} each fits this job and uses them all. Try another count, a larger "
        "--batch-size, or `plan --ranks`, which says what is short.",
        cluster.nodes, format_bytes(cluster.bytes_per_node));
  }
  if (options.slurm) return print(slurm_script(*best, options.settings));
  const std::string command = mpirun_line(*best, options.settings.given);
  if (options.json) {
    Json json = plan_json(forecast.model(), best->request, best->plan, cluster.core_gflops);
    json.update({{"nodes", best->nodes},
                 {"ranks", best->ranks()},
                 {"threads", best->request.ranks[0].threads},
                 {"command", command}});
    return print(dump_json(json, 1) + "\n");
  }
  print(describe_plan(forecast.source(), forecast.model(), best->request, best->plan) +
        outlook(forecast.model(), best->request, best->plan, cluster.core_gflops) +
        scaling_table(forecast, cluster, *best) + "\nRun it with\n  " + command + "\n");
}

}  // namespace

Command plan_command() {
  const auto options = std::make_shared<PlanOptions>();
  PlanOptions& o = *options;
  const OptionGroup own{
      "Plan",
      {
          {"ranks", "P",
           "The ranks that mpirun would start. Without --threads and --memory-budget, they share this host. Default: "
           "1.",
           [&](Arg a) { o.ranks = a.count(1, 65536); }},
          {"nodes", "N", "Instead of --ranks: recommend ranks, replicas and threads for so many nodes.",
           [&](Arg a) { o.nodes = o.cluster.nodes = a.count(1, 4096); }},
          {"cores-per-node", "N", "Default: this host's.", [&](Arg a) { o.cluster.cores_per_node = a.count(1, 1024); }},
          {"memory-per-node", "SIZE", "Default: this host's.",
           [&](Arg a) { o.cluster.bytes_per_node = usable_bytes(a.bytes()); }},
          {"network-gbits", "X", "The speed of a node's link, in Gbit/s. Default: 10.",
           [&](Arg a) { o.cluster.gigabits_per_second = a.positive(); }},
          {"core-gflops", "X",
           "A core's rate in float32 products; bf16 counts double. Default: 90 with AVX2, 140 with AVX-512.",
           [&](Arg a) { o.cluster.core_gflops = a.positive(); }},
          {"slurm", "", "With --nodes and --out: print a batch script that queues itself again until the run is done.",
           [&](Arg) { o.slurm = true; }},
          {"json", "", "Print JSON.", [&](Arg) { o.json = true; }},
      }};
  std::vector<OptionGroup> groups = training_options(o.settings, false);
  groups.insert(groups.begin(), own);
  const auto run = [options, own](const Invocation& invocation) {
    Settings& settings = options->settings;
    settings.given = invocation.given;
    for (const Option& option : own.options) settings.given.erase(option.name);
    if (options->nodes && (options->ranks || settings.threads || settings.memory_budget)) {
      throw InputError(
          "--nodes chooses --ranks, --threads and --memory-budget. Give --cores-per-node and --memory-per-node "
          "instead.");
    }
    if (options->slurm && (!options->nodes || !settings.snapshots())) {
      throw InputError("--slurm needs --nodes, and --out for the snapshots.");
    }
    (options->nodes ? plan_for_nodes : plan_for_ranks)(*options, Forecast(Console(true), settings));
  };
  return {.name = "plan",
          .summary =
              "Say whether a run fits, what each rank would hold, and how fast it would go. Needs no mpirun, weights "
              "or data.",
          .examples = {"stagecoach plan --model gpt-medium --ranks 4 --memory-budget 1GiB",
                       "stagecoach plan --model gpt-medium --batch-size 256 --nodes 4 --cores-per-node 32 "
                       "--memory-per-node 128GiB"},
          .groups = groups,
          .run = run};
}

}  // namespace stagecoach
