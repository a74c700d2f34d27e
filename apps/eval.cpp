#include <nlohmann/json.hpp>

#include <cmath>

#include "base/json.h"
#include "cli/command.h"
#include "cli/job_options.h"
#include "cli/output.h"
#include "infer/bulk_job.h"
#include "infer/exact_match.h"
#include "report/table.h"
#include "train/evaluation.h"

namespace stagecoach {
namespace {

struct EvalOptions {
  Settings settings;
  bool json = false;
  bool generate = false;
  std::optional<size_t> max_tokens;
};

std::string match_json(const ExactMatch& match) {
  Json confusions = Json::array();
  for (const auto& [expected, output, count] : match.confusions) {
    confusions.push_back({{"expected", expected}, {"output", output}, {"count", count}});
  }
  return fmt::format(R"(, "exact_match": {}, "examples": {}, "unexpected": {}, "confusions": {})",
                     dump_json(ratio(match.right, match.records)), match.records, match.unexpected,
                     dump_json(confusions));
}

std::string match_text(const ExactMatch& match) {
  std::string text = fmt::format("exact match {:.1f}%: {} of {}\n", 100 * ratio(match.right, match.records),
                                 format_count(match.right), format_count(match.records));
  if (match.confusions.empty()) return text;
  Table table({"times", "expected", "answered"});
  for (const auto& [expected, output, count] : match.confusions) {
    table.add({format_count(count), printable(dump_json(expected)), printable(dump_json(output))});
  }
  return text + fmt::format("{} that no record expects\nThe commonest confusions\n{}",
                            plural(match.unexpected, "answer"), table.text());
}

void run(EvalOptions& options, const Invocation& invocation) {
  invocation.join_ranks(options.settings.hosts);
  options.settings.given = invocation.given;
  options.settings.choices.checkpointing = Checkpointing::kOff;
  if (options.max_tokens && !options.generate) throw InputError("--max-tokens needs --generate.");
  if (const std::optional<size_t> budget = options.settings.hosts.memory_budget; budget && options.generate) {
    limit_records(options.settings.data.reading, *budget);
  }
  const auto [loss, targets] = evaluate_model(invocation.world, options.settings);
  if (!std::isfinite(loss) && invocation.world.is_root()) {
    throw Error("the loss of {} is NaN: its weights are damaged.", options.settings.model.name);
  }
  std::string answers;
  if (options.generate) {
    const ExactMatch match = measure_exact_match(invocation.world, options.settings.inference(), options.max_tokens);
    answers = options.json ? match_json(match) : match_text(match);
  }
  if (!invocation.world.is_root()) return;
  const double perplexity = std::min(std::exp(loss), std::numeric_limits<double>::max());
  print(options.json ? fmt::format("{{\"loss\": {}, \"perplexity\": {}, \"tokens\": {}{}}}\n", loss, perplexity,
                                   targets, answers)
                     : fmt::format("loss {:.4f}, perplexity {:.2f}, over {}\n{}", loss, perplexity,
                                   plural(targets, "target token"), answers));
}

}  // namespace

Command eval_command() {
  const auto options = std::make_shared<EvalOptions>();
  OptionGroup group =
      pick_options("Options", options->settings,
                   {"model", "from-scratch", "ignore", "precision", "base-bits", "data", "batch-size",
                    "microbatch-size", "seq-len", "partition", "replicas", "threads", "timeout", "memory-budget"});
  group.options.push_back({"generate", "",
                           "Also answer each record greedily, and give the exact match and the commonest confusions.",
                           [options](Arg) { options->generate = true; }});
  group.options.push_back({"max-tokens", "N",
                           "The most tokens of such an answer. Default: a few more than the longest expected one.",
                           [options](Arg a) { options->max_tokens = a.count(); }});
  group.options.push_back({"json", "", "Print JSON: loss, perplexity and tokens; with --generate, exact_match too.",
                           [options](Arg) { options->json = true; }});
  return {.name = "eval",
          .summary = "Measure a model's loss on some data, and how often it answers exactly right.",
          .examples =
              {"stagecoach eval --model run/model --data held-out.txt",
               "stagecoach eval --model run/model --data test.csv --columns prompt=text,completion=label --generate"},
          .groups = {group, reading_options(options->settings)},
          .run = [options](const Invocation& invocation) { run(*options, invocation); },
          .on_every_rank = true};
}

}  // namespace stagecoach
