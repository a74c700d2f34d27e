#include "base/json.h"

#include <nlohmann/json.hpp>

#include "base/text_writer.h"
#include "report/report.h"

namespace stagecoach {
namespace {

Json queue_json(const QueueFigures& queue) {
  return {{"peak_depth", queue.peak_depth}, {"served", queue.served}, {"mean_wait_seconds", queue.mean_wait_seconds()}};
}

Json rank_json(const RankReport& rank) {
  const RankFigures& measured = rank.measured;
  return {{"rank", rank.rank},
          {"replica", rank.replica},
          {"host", rank.host},
          {"threads", rank.threads},
          {"products", rank.products},
          {"blocks", rank.blocks},
          {"holds", rank.holds},
          {"budget_bytes", rank.budget_bytes},
          {"planned_rss_bytes", rank.planned.total()},
          {"peak_rss_bytes", measured.peak_rss_bytes},
          {"peak_activation_bytes", measured.peak_activation_bytes},
          {"peak_in_flight", measured.peak_in_flight},
          {"compute_seconds", measured.compute_seconds},
          {"wait_seconds", measured.wait_seconds},
          {"optimizer_seconds", measured.optimizer_seconds},
          {"sum_wait_seconds", measured.sum_wait_seconds},
          {"gather_wait_seconds", measured.gather_wait_seconds},
          {"sum_messages", measured.sum_messages},
          {"snapshot_seconds", measured.snapshot_seconds},
          {"sent_bytes", measured.sent_bytes},
          {"forward_queue", queue_json(measured.forward_queues)},
          {"backward_queue", queue_json(measured.backward_queues)}};
}

Json batching_json(const Report& report) {
  const DynamicBatchingReport& batching = report.batching;
  Json history = Json::array();
  Json reasons = Json::array();
  for (const BatchSizeChange& change : batching.history) {
    history.push_back({change.step, change.size});
    reasons.push_back(change.reason);
  }
  return {{"mode", report.dynamic_batching},
          {"adapts", report.adapted},
          {"current_batch_size", batching.current_batch_size},
          {"step_count", batching.step_count},
          {"avg_memory_usage", batching.avg_memory_usage},
          {"avg_performance", batching.avg_performance},
          {"memory_efficiency", batching.memory_efficiency},
          {"batch_size_changes", batching.batch_size_changes},
          {"memory_left_bytes", report.memory_left_bytes()},
          {"largest_microbatch_size", report.largest_microbatch},
          {"padding_avoided", report.padding_avoided()},
          {"history", history},
          {"reasons", reasons}};
}

Json checkpoint_json(const CheckpointReport& checkpoints) {
  Json layers = Json::array();
  for (const auto& [rank, name, ledger] : checkpoints.segments) {
    if (!ledger.checkpointed) continue;
    layers.push_back({{"rank", rank},
                      {"layer_index", ledger.layers.begin},
                      {"name", name},
                      {"memory_usage_mb", ratio(ledger.peak.kept, kMiB)},
                      {"saved_bytes", ledger.peak.full - ledger.peak.kept},
                      {"recomputations", ledger.recomputations},
                      {"recompute_seconds", ledger.recompute_seconds},
                      {"mean_held_seconds", ledger.mean_held_seconds()}});
  }
  return {{"mode", checkpoints.policy},
          {"memory_bytes", checkpoints.memory_bytes},
          {"full_memory_bytes", checkpoints.full_memory_bytes},
          {"memory_savings", checkpoints.memory_savings()},
          {"recomputations", checkpoints.recomputations},
          {"recompute_seconds", checkpoints.recompute_seconds},
          {"layers", layers}};
}

}  // namespace

void write_json_report(const Report& report, File& file) {
  Json json = {{"version", report.version},           {"model", report.model},
               {"parameters", report.parameters},     {"trained_parameters", report.trained_parameters},
               {"schedule", report.schedule},         {"ranks", report.ranks.size()},
               {"replicas", report.replicas},         {"seq_len", report.seq_len},
               {"command", report.command},           {"cpu", report.cpu},
               {"blas_kernel", report.blas_kernel},   {"finished", report.finished},
               {"weights_hash", report.weights_hash}, {"tokens_per_second", report.tokens_per_second()},
               {"gflops", report.gflops()},           {"validation", Json::array()},
               {"batching", batching_json(report)},   {"checkpointing", checkpoint_json(report.checkpointing)}};
  json["task"] = report.task;
  json["planned_step_seconds"] = report.planned_step_seconds ? Json(*report.planned_step_seconds) : Json();
  json["settings"] = report.settings;
  json["precision"] = report.precision;
  json["model_commit"] = report.model_commit.empty() ? Json() : Json(report.model_commit);
  json["lora_rank"] = report.lora_rank > 0 ? Json(report.lora_rank) : Json();
  json["examples"] = report.samples;
  json["epochs"] = report.epochs();
  json["tokens"] = report.tokens();
  json["computed_tokens"] = report.computed_tokens();
  json["longest_sequence"] = report.longest_sequence;
  json["elapsed_seconds"] = report.elapsed_seconds;
  json["examples_per_second"] = report.samples_per_second();
  json["best_step"] = report.best_step ? Json(*report.best_step) : Json();
  const std::string advice = length_advice(report);
  json["advice"] = advice.empty() ? Json() : Json(advice);
  json["experts"] = Json::array();
  for (const auto& [block, tokens] : report.experts) json["experts"].push_back({{"block", block}, {"tokens", tokens}});
  for (const auto& [prompt, output, reward] : report.answers) {
    json["answers"].push_back({{"prompt", prompt}, {"output", output}, {"reward", reward}});
  }
  json["changes"] = Json::array();
  for (const auto& [step, option, from, to] : report.changes) {
    json["changes"].push_back({{"step", step}, {"option", option}, {"from", from}, {"to", to}});
  }
  for (const RankReport& rank : report.ranks) json["per_rank"].push_back(rank_json(rank));
  for (const auto& [step, loss] : report.validation_losses()) {
    json["validation"].push_back({{"step", step}, {"loss", loss}});
  }

  // The steps are written one by one: as a tree, a long run's would not fit a tight budget.
  const std::string object = dump_json(json, 1);
  TextWriter writer(file);
  writer.write(object.substr(0, object.rfind('\n')) + ",\n \"steps\": [");
  for (const StepRecord& record : report.steps) {
    writer.write((&record == &report.steps.front() ? "\n  " : ",\n  ") + to_json_line(record));
  }
  writer.write("\n ]\n}\n");
  writer.flush();
}

}  // namespace stagecoach
