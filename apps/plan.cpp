#include <nlohmann/json.hpp>

#include <numeric>

#include "base/json.h"
#include "base/machine.h"
#include "base/strings.h"
#include "cli/command.h"
#include "cli/job_options.h"
#include "cli/launch_script.h"
#include "cli/output.h"
#include "cli/ranks_option.h"
#include "cluster/hosts.h"
#include "cluster/topology.h"
#include "plan/advice.h"
#include "plan/layer_timing.h"
#include "report/plan_text.h"
#include "report/table.h"
#include "train/setup/forecast.h"

namespace stagecoach {
namespace {

struct PlanOptions {
  Settings settings;
  /// Absent for `auto`, and if not given.
  std::optional<size_t> ranks;
  std::optional<size_t> nodes;
  std::optional<size_t> node_bytes;
  Cluster cluster{1, available_cores(), usable_bytes(host_memory_bytes()), 10, typical_core_gflops()};
  bool json = false;
  bool slurm = false;
  /// With the options of `plan` itself.
  GivenOptions given;
};

Json plan_json(const Forecast& forecast, const PlanRequest& request, const Plan& plan, double core_gflops) {
  const Model& model = forecast.model();
  Json json = {{"fits", plan.fits()},
               {"tokens_per_second", tokens_per_second(request, plan, core_gflops)},
               {"parameters", model.own_parameters()},
               {"schedule", plan.schedule.name},
               {"replicas", request.sizes.replicas},
               {"microbatch_size", request.sizes.microbatch_size}};
  const double step = forecast.step_seconds(request, plan, core_gflops);
  const std::optional<size_t> steps = forecast.steps();
  json["step_seconds"] = step;
  json["int8_step_seconds"] = step * time_share_in_int8(model, request, plan, engine_for(Precision::kInt8));
  json["total_seconds"] = steps ? Json(step * static_cast<double>(*steps)) : Json();
  for (size_t rank = 0; rank < request.mesh().ranks(); ++rank) {
    const size_t place = request.mesh().position_of(rank);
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
  json["fewest_ranks"] = ranks ? Json(*ranks * request.sizes.replicas) : Json();
  return json;
}

std::string format_speed(double speed) { return fmt::format("{:.{}f}", speed, speed < 10 ? 2 : 0); }

std::string outlook(const Forecast& forecast, const PlanRequest& request, const Plan& plan, double core_gflops) {
  if (!plan.fits()) return "\nIt does not fit: " + explain_misfit(forecast.model(), request, plan) + "\n";
  const double step = forecast.step_seconds(request, plan, core_gflops);
  const std::optional<size_t> steps = forecast.steps();
  const std::string int8 = advice_on_int8(forecast.model(), request, plan, engine_for(Precision::kInt8));
  return fmt::format(
      "\nIt fits. Expect about {} tokens/s {}, with the ranks idle {:.0f}% of the time.\nA step "
      "takes about {}{}\n{}",
      format_speed(tokens_per_second(request, plan, core_gflops)),
      request.ranks.front().paces.empty() ? fmt::format("at {:g} GFLOP/s a core", core_gflops)
                                          : "by timings on this host",
      100 * plan.idle_share(), format_duration(step),
      steps ? fmt::format(", so the total time for {} is {}, without validation and saving.", plural(*steps, "step"),
                          format_duration(step * static_cast<double>(*steps)))
            : ". Give --steps for the total time.",
      int8.empty() ? "" : int8 + ".\n");
}

/// Whether the plan is for this host, and for a step that takes about as long as timing the layers does.
bool can_time_here(const PlanOptions& options, const PlanRequest& request, const Plan& plan) {
  constexpr double kLeastOperations = 1e11;
  const auto is_given = [&](const char* name) { return options.given.contains(name); };
  return std::ranges::none_of(std::array{"core-gflops", "cores-per-node", "memory-per-node"}, is_given) &&
         plan.fits() && plan.operations >= kLeastOperations && request.ranks.front().threads <= available_cores() &&
         plan.memory.front().total() <= usable_bytes(host_memory_bytes());
}

void plan_for_ranks(const PlanOptions& options, const Forecast& forecast) {
  const Model& model = forecast.model();
  const Cluster& cluster = options.cluster;
  RankEnvironment host = RankEnvironment::here(options.settings.hosts);
  if (options.given.contains("cores-per-node")) {
    host.cores.resize(host.core_quota = cluster.cores_per_node);
    std::iota(host.cores.begin(), host.cores.end(), 0);
  }
  host.host_bytes = options.node_bytes.value_or(host.host_bytes);
  const bool chooses = options.given.contains("ranks") && !options.ranks;
  PlanRequest request = forecast.request_for(
      chooses ? forecast.fastest_ranks(host) : options.ranks.value_or(options.settings.sizes.replicas), host);
  if (options.given.contains("network-gbits") || options.given.contains("network-latency")) {
    request.operations_per_byte = 8 * cluster.core_gflops / cluster.gigabits_per_second;
    request.latency_operations = cluster.latency_seconds * cluster.core_gflops * 1e9;
    request.spans_hosts = true;
  }
  Plan plan = make_plan(model, request);
  if (can_time_here(options, request, plan)) {
    const std::vector<double> paces = time_layers(model, request, plan, 0, cluster.core_gflops);
    for (RankLimits& rank : request.ranks) rank.paces = paces;
    plan = plan_again(model, request, plan);
  }
  if (options.json) return print(dump_json(plan_json(forecast, request, plan, cluster.core_gflops), 1) + "\n");
  print(describe_plan(forecast.source(), model, request, plan, forecast.sample_kind()) +
        outlook(forecast, request, plan, cluster.core_gflops));
  if (const auto warning = imbalance_warning(request, plan)) Console(true).warn(*warning);
}

/// What the user did not say of the cluster and the job.
std::vector<std::string> assumptions(const PlanOptions& options) {
  const Cluster& cluster = options.cluster;
  std::vector<std::string> lines;
  const auto assume = [&](const std::string& option, const std::string& what) {
    if (!options.given.contains(option)) lines.push_back(fmt::format("Assumed {}. Give --{}.", what, option));
  };
  assume("data", "plain text in data.txt");
  assume("cores-per-node", plural(cluster.cores_per_node, "core") + " a node, as on this host");
  assume("memory-per-node", format_bytes(host_memory_bytes()) + " a node, as on this host");
  assume("core-gflops", fmt::format("{:g} GFLOP/s a core, as is typical of this host's CPU", cluster.core_gflops));
  if (cluster.nodes == 1) return lines;
  assume("network-gbits", fmt::format("links of {:g} Gbit/s", cluster.gigabits_per_second));
  assume("network-latency", fmt::format("a delay of {:g} ms", 1e3 * cluster.latency_seconds));
  return lines;
}

/// On 1, 2, 4... of the nodes, where it fits, and on all.
std::vector<Deployment> smaller_deployments(const Forecast& forecast, Cluster cluster, const Deployment& whole) {
  std::vector<Deployment> all;
  for (cluster.nodes = 1; cluster.nodes < whole.nodes; cluster.nodes *= 2) {
    if (std::optional<Deployment> some = forecast.deploy_on(cluster)) all.push_back(std::move(*some));
  }
  all.push_back(whole);
  return all;
}

std::string scaling_table(const std::vector<Deployment>& deployments) {
  Table table({"nodes", "ranks", "replicas", "threads", "tokens/s", "per node"});
  for (const Deployment& some : deployments) {
    table.add({std::to_string(some.nodes), std::to_string(some.ranks()), std::to_string(some.request.sizes.replicas),
               std::to_string(some.request.ranks[0].threads), format_speed(some.tokens_per_second),
               format_speed(ratio(some.tokens_per_second, some.nodes))});
  }
  return "\nExpected scaling\n" + table.text();
}

/// Fewer nodes do as well if they are nearly as fast, or finish within what a queue would add.
std::optional<std::string> advice_on_nodes(const Forecast& forecast, const std::vector<Deployment>& deployments,
                                           double core_gflops) {
  constexpr double kNearlyAsFast = 0.8;
  constexpr double kShortRunSeconds = 600;
  const auto seconds = [&](const Deployment& some) {
    return forecast.step_seconds(some.request, some.plan, core_gflops);
  };
  const double whole = seconds(deployments.back());
  const std::optional<size_t> steps = forecast.steps();
  for (const Deployment& some : std::span(deployments).first(deployments.size() - 1)) {
    const double step = seconds(some);
    const auto count = static_cast<double>(steps.value_or(1));
    if (whole < kNearlyAsFast * step && (!steps || step * count > kShortRunSeconds)) continue;
    return fmt::format("Fewer nodes would do as well: {} takes {} on {}, and {} on {}. Give --nodes {}.",
                       steps ? "the run" : "a step", format_duration(step * count), plural(some.nodes, "node"),
                       format_duration(whole * count), deployments.back().nodes, some.nodes);
  }
  return std::nullopt;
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
  const std::vector<Deployment> deployments = smaller_deployments(forecast, cluster, *best);
  std::vector<std::string> notes = assumptions(options);
  if (const auto advice = advice_on_nodes(forecast, deployments, cluster.core_gflops)) notes.push_back(*advice);
  const std::string expected = outlook(forecast, best->request, best->plan, cluster.core_gflops);
  if (options.slurm) {
    Console(true).note(trim(expected));
    Console(true).warn_of(notes);
    return print(slurm_script(*best, options.settings, notes));
  }
  const std::string command = mpirun_line(*best, options.settings.given);
  if (options.json) {
    Json json = plan_json(forecast, best->request, best->plan, cluster.core_gflops);
    json.update({{"nodes", best->nodes},
                 {"ranks", best->ranks()},
                 {"threads", best->request.ranks[0].threads},
                 {"command", command},
                 {"notes", notes}});
    return print(dump_json(json, 1) + "\n");
  }
  print(describe_plan(forecast.source(), forecast.model(), best->request, best->plan, forecast.sample_kind()) +
        expected + scaling_table(deployments) + (notes.empty() ? "" : "\n" + join(notes, "\n") + "\n") +
        "\nRun it with\n  " + command + "\n");
}

}  // namespace

Command plan_command() {
  const auto options = std::make_shared<PlanOptions>();
  PlanOptions& o = *options;
  const OptionGroup own{
      "Plan",
      {
          {"ranks", "auto|N",
           "The ranks that train or mpirun would start. Without --threads and --memory-budget, they share one node. "
           "Default: 1.",
           [&](Arg a) { o.ranks = rank_count(a); }},
          {"nodes", "N", "Instead of --ranks: recommend ranks, replicas and threads for so many nodes.",
           [&](Arg a) { o.nodes = o.cluster.nodes = a.count(1, 4096); }},
          {"cores-per-node", "N", "Default: this host's.", [&](Arg a) { o.cluster.cores_per_node = a.count(1, 1024); }},
          {"memory-per-node", "SIZE", "Default: this host's.",
           [&](Arg a) { o.cluster.bytes_per_node = usable_bytes(o.node_bytes.emplace(a.bytes())); }},
          {"network-gbits", "X", "The speed of a node's link, in Gbit/s. Default: 10.",
           [&](Arg a) { o.cluster.gigabits_per_second = a.positive(); }},
          {"network-latency", "MS", "The network's delay one way, in milliseconds. Default: 0.05.",
           [&](Arg a) { o.cluster.latency_seconds = a.number() / 1e3; }},
          {"core-gflops", "X",
           "A core's rate in float32 products; bf16 counts double, and int8 more. Default: the layers are timed on "
           "this host, or else 90 with AVX2, 140 with AVX-512 and 50 on Arm.",
           [&](Arg a) { o.cluster.core_gflops = a.positive(); }},
          {"slurm", "", "With --nodes and --out: print a batch script that queues itself again until the run is done.",
           [&](Arg) { o.slurm = true; }},
          {"json", "", "Print JSON.", [&](Arg) { o.json = true; }},
      }};
  std::vector<OptionGroup> groups = training_options(o.settings, false);
  groups.insert(groups.begin(), own);
  const auto run = [options, own](const Invocation& invocation) {
    Settings& settings = options->settings;
    options->given = settings.given = invocation.given;
    for (const Option& option : own.options) settings.given.erase(option.name);
    if (options->nodes &&
        (options->given.contains("ranks") || settings.hosts.threads || settings.hosts.memory_budget)) {
      throw InputError(
          "--nodes chooses --ranks, --threads and --memory-budget. Give --cores-per-node and --memory-per-node "
          "instead.");
    }
    if (options->slurm && (!options->nodes || !settings.save.snapshots())) {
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
          .run = run,
          .recall = recall_options,
          .share_training = [](GivenOptions& /*training*/) {}};
}

}  // namespace stagecoach
