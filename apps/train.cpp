#include "cli/command.h"
#include "cli/job_options.h"
#include "train/setup/forecast.h"
#include "train/setup/starting_state.h"
#include "train/trainer.h"

namespace stagecoach {

Command train_command() {
  const auto settings = std::make_shared<Settings>();
  return {
      .name = "train",
      .summary = "Train or fine-tune a model, with a pipeline stage or two on each rank.",
      .examples =
          {"stagecoach train --model HuggingFaceTB/SmolLM2-135M-Instruct --data train.csv --columns "
           "prompt=text,completion=category --out run",
           "stagecoach train --model gpt-tiny --data notes.txt --steps 200 --ranks auto --out run",
           "mpirun -n 2 stagecoach train --out run --resume",
           "stagecoach train --model HuggingFaceTB/SmolLM2-135M-Instruct --data chats.jsonl --lora-rank 16 --out run"},
      .groups = training_options(*settings, true),
      .run =
          [settings](const Invocation& invocation) {
            invocation.join_ranks(settings->hosts);
            settings->given = invocation.given;
            Trainer(invocation.world, *settings, invocation.launch).run();
          },
      .on_every_rank = true,
      .recall = recall_options,
      .choose_ranks =
          [settings](World& world, const GivenOptions& given) {
            settings->given = given;
            // The ranks give its warnings.
            const Forecast forecast(Console(false), with_saved_start(world, *settings));
            return forecast.fastest_ranks(RankEnvironment::here(settings->hosts));
          }};
}

}  // namespace stagecoach
