#include "train/reporting/collect.h"

#include "base/hash.h"
#include "base/machine.h"
#include "base/version.h"
#include "comm/collectives.h"
#include "comm/launcher.h"
#include "data/split.h"
#include "kernels/cpu.h"
#include "report/plan_text.h"
#include "train/setup/starting_state.h"

namespace stagecoach {
namespace {

double flops_per_token(const Job& job) {
  const DataProfile& data = job.data().profile;
  double flops = 0;
  for (const auto& layer : job.model().layers()) {
    flops += layer->cost({data.typical, data.typical, 1, data.target_share}).useful_flops;
  }
  return ratio(flops, data.typical);
}

std::vector<ExpertReport> collect_experts(World& world, const Model& model) {
  std::vector<ExpertReport> blocks;
  for (const auto& layer : model.layers()) {
    const std::vector<size_t>& mine = layer->expert_load().tokens;
    if (mine.empty()) continue;
    blocks.push_back({block_of(layer->index()), std::vector<size_t>(mine.size())});
    for (const std::vector<size_t>& theirs : gather_lists(world, mine, {"the experts' load"})) {
      std::ranges::transform(theirs, blocks.back().tokens, blocks.back().tokens.begin(), std::plus());
    }
  }
  return blocks;
}

}  // namespace

Report outline_report(const Job& job) {
  const Settings& settings = job.settings();
  const Model& model = job.model();
  const size_t ranks = job.survey().ranks.size();
  Report report;
  report.version = version();
  report.model = settings.model.name;
  report.task = job.task().name();
  report.answers = job.task().shown_answers();
  if (job.data().dataset) report.settings = recorded_settings(job);
  report.model_commit = job.source().commit;
  report.parameters = model.own_parameters();
  report.trained_parameters = model.trained_parameters();
  report.schedule = job.plan().schedule.name;
  report.replicas = settings.sizes.replicas;
  report.seq_len = job.seq_len();
  report.longest_sequence = job.data().profile.longest;
  report.lora_rank = settings.model.lora_rank.value_or(0);
  report.samples = job.data().samples;
  if (job.data().dataset) report.sample_kind = sample_kind(job.data().dataset->summary());
  report.command = fmt::format("{}stagecoach train {}", ranks > 1 ? fmt::format("{} -n {} ", mpirun_name(), ranks) : "",
                               shell_words(settings.given));
  report.cpu = cpu_name();
  report.blas_kernel = blas_kernel_name();
  report.precision = to_string(job.survey().engines.precision());
  if (job.timed()) report.planned_step_seconds = job.planned_step_seconds();
  report.flops_per_token = flops_per_token(job);
  report.dynamic_batching = to_string(settings.sizes.dynamic);
  report.checkpointing.policy = to_string(settings.choices.checkpointing);
  report.by_steps = settings.length.steps.has_value();
  report.can_choose_best = job.validation().dataset && is_enough_to_choose_by(job.validation().dataset->summary());
  return report;
}

Report collect_report(World& world, const Job& job, const Plan& plan, Worker& worker, RankFigures mine,
                      const std::vector<Span>& last_step) {
  constexpr Purpose kPurpose{"the report's figures"};
  const ModelSpec& spec = job.model().spec();
  Report report = outline_report(job);
  report.weights_hash = to_hex(worker.weights_hash(job.model().options().lora.has_value()));
  report.experts = collect_experts(world, job.model());
  const auto ledgers = gather_lists(world, worker.executor().ledgers(), kPurpose);
  auto spans = gather_lists(world, last_step, kPurpose);
  mine.peak_activation_bytes = worker.peak_activation_bytes();
  mine.peak_in_flight = worker.executor().peak_in_flight();
  mine.forward_queues = worker.executor().forward_queues();
  mine.backward_queues = worker.executor().backward_queues();
  mine.peak_rss_bytes = peak_resident_bytes();
  std::vector<RankFigures> figures;
  gather(world, mine, figures, kPurpose);

  for (size_t rank = 0; rank < figures.size(); ++rank) {
    const RankResources& resources = job.survey().ranks[rank];
    const size_t place = worker.mesh().position_of(rank);
    report.ranks.push_back({rank, worker.mesh().replica_of(rank), resources.host, resources.threads,
                            plan.layout.blocks_on(place), describe_holdings(spec, plan.layout, place),
                            resources.budget_bytes, plan.memory[place], figures[rank], std::move(spans[rank]),
                            std::string(to_string(job.survey().engines.linear()))});
    for (const CheckpointLedger& ledger : ledgers[rank]) {
      const size_t first = ledger.layers.begin;
      report.checkpointing.add(
          {rank, ledger.layers.size() > 1 ? fmt::format("block {}", block_of(first)) : layer_name(spec, first),
           ledger});
    }
  }
  return report;
}

}  // namespace stagecoach
