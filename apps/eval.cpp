#include <cmath>

#include "cli/job_options.h"
#include "cli/output.h"
#include "train/evaluation.h"

namespace stagecoach {
namespace {

struct EvalOptions {
  Settings settings;
  bool json = false;
};

void run(EvalOptions& options, const Invocation& invocation) {
  options.settings.given = invocation.given;
  options.settings.choices.checkpointing = Checkpointing::kOff;
  const auto [loss, targets] = evaluate_model(invocation.world, options.settings);
  if (!invocation.world.is_root()) return;
  if (!std::isfinite(loss)) throw Error("the loss of {} is NaN: its weights are damaged.", options.settings.model);
  const double perplexity = std::min(std::exp(loss), std::numeric_limits<double>::max());
  print(options.json ? fmt::format("{{\"loss\": {}, \"perplexity\": {}, \"tokens\": {}}}\n", loss, perplexity, targets)
                     : fmt::format("loss {:.4f}, perplexity {:.2f}, over {}\n", loss, perplexity,
                                   plural(targets, "target token")));
}

}  // namespace

Command eval_command() {
  const auto options = std::make_shared<EvalOptions>();
  OptionGroup group = pick_options("Options", options->settings,
                                   {"model", "precision", "base-bits", "data", "batch-size", "microbatch-size",
                                    "seq-len", "partition", "replicas", "threads", "timeout", "memory-budget"});
  group.options.push_back(
      {"json", "", "Print JSON: loss, perplexity and tokens.", [options](Arg) { options->json = true; }});
  return {.name = "eval",
          .summary = "Measure a model's loss on every target token of some data. Pipelined under mpirun.",
          .examples = {"stagecoach eval --model run/model --data held-out.txt"},
          .groups = {group, reading_options(options->settings)},
          .run = [options](const Invocation& invocation) { run(*options, invocation); },
          .on_every_rank = true};
}

}  // namespace stagecoach
