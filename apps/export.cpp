#include "cli/job_options.h"
#include "train/saving/snapshot_export.h"

namespace stagecoach {

Command export_command() {
  struct ExportOptions {
    Settings settings;
    ExportRequest request;
  };
  const auto options = std::make_shared<ExportOptions>();
  ExportRequest& request = options->request;
  OptionGroup group{
      "Options",
      {
          {"from", "DIR", "A run's folder, for its newest whole snapshot, or one folder in its snapshots/.",
           [&](Arg a) { request.from = a.text(); }, true},
          {"out", "DIR", "The new model's folder.", [&](Arg a) { request.out = a.text(); }, true},
          {"model", "DIR|HUB_ID", "For LoRA: the base model, if it has moved.",
           [&](Arg a) { request.base_model = a.text(); }},
          pick_options("", options->settings, {"save-dtype"}).options.front(),
      }};
  return {.name = "export",
          .summary = "Make a Hugging Face folder from a snapshot.",
          .examples = {"stagecoach export --from run --out model-so-far"},
          .groups = {group},
          .run =
              [options](const Invocation&) {
                options->request.dtype = options->settings.save_dtype;
                export_snapshot(Console(true), options->request);
              },
          .positional = "from"};
}

}  // namespace stagecoach
