#include <array>

#include "base/strings.h"
#include "cli/command.h"
#include "snapshot/snapshot_export.h"

namespace stagecoach {

Command export_command() {
  const auto options = std::make_shared<ExportRequest>();
  ExportRequest& request = *options;
  OptionGroup group{
      "Options",
      {
          {"from",
           "DIR|HUB_ID",
           "A run's folder, for its newest whole snapshot, or its best under --keep-best; one folder in its "
           "snapshots/; or the folder of a model or "
           "an adapter.",
           [&](Arg a) { request.from = a.text(); },
           {.required = true}},
          {"out",
           "DIR|FILE.gguf",
           "The new model's folder, or the GGUF file.",
           [&](Arg a) { request.out = a.text(); },
           {.required = true}},
          {"format", "hf|gguf",
           "A Hugging Face folder, or one file for llama.cpp with a Modelfile for Ollama beside it. Default: gguf if "
           "--out ends in .gguf, else hf.",
           [&](Arg a) {
             request.format = std::array{ExportFormat::kHuggingFace, ExportFormat::kGguf}[a.choice()];
           }},
          {"model", "DIR|HUB_ID", "For LoRA: the base model, if it has moved.",
           [&](Arg a) { request.base_model = a.text(); }},
          {"ignore", "NAME,...", "Go on without these tensors or config keys, which are otherwise refused.",
           [&](Arg a) {
             for (Arg item : a.items()) request.ignored.push_back(item.text());
           }},
          {"save-dtype", "f32|bf16|f16|q8_0", "The type of the saved model's weights; q8_0 is for GGUF. Default: f32.",
           [&](Arg a) {
             request.dtype = std::array{Dtype::kF32, Dtype::kBf16, Dtype::kF16, Dtype::kF32}[a.choice()];
             request.quantized = lower_case(a.word()) == "q8_0";
           }},
      }};
  return {.name = "export",
          .summary = "Make a Hugging Face folder or a GGUF file from a snapshot or a model.",
          .examples = {"stagecoach export --from run --out model-so-far",
                       "stagecoach export --from run/model --save-dtype q8_0 --out serve/model.gguf"},
          .groups = {group},
          .run = [options](const Invocation&) { export_snapshot(Console(true), *options); },
          .positional = "from",
          .share_training =
              [](GivenOptions& training) {
                training.erase("model");
                if (auto out = training.extract("out")) training["from"] = out.mapped();
              }};
}

}  // namespace stagecoach
