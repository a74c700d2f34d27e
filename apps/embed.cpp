#include "cli/command.h"
#include "cli/job_options.h"
#include "infer/embedding_file.h"

namespace stagecoach {
namespace {

struct EmbedOptions {
  Settings settings;
  std::string prompt_name;
  fs::path out;
};

}  // namespace

Command embed_command() {
  const auto options = std::make_shared<EmbedOptions>();
  Settings& settings = options->settings;
  // Vectors are stored, and compared with those of other programs and machines.
  settings.hosts.precision = Precision::kF32;
  OptionGroup group =
      pick_options("Options", settings,
                   {"model", "ignore", "precision", "base-bits", "data", "data-format", "sheet", "encoding",
                    "line-ends", "columns", "prompt-format", "seq-len", "threads", "timeout", "memory-budget"});
  const auto explain = [&](std::string_view name, std::string help) {
    std::ranges::find(group.options, name, &Option::name)->help = std::move(help);
  };
  explain("data", "Records with a text each, or a text file with one on each line that is not blank.");
  explain("columns",
          "text=NAME; or query=NAME or positive=NAME, which also choose the model's prompt for queries or documents.");
  explain("precision",
          "What matrix products round their factors to. bf16 is faster, and changes the third digit; int8 is the "
          "fastest, and changes the second. Default: f32.");
  explain("seq-len", "Cut each text to so many tokens. Default: as the model does.");
  group.options.push_back(
      output_option("out", "FILE.npy", "Write a float32 row for each record, in their order.", options->out));
  group.options.back().rules.required = true;
  group.options.push_back({"prompt-name", "NAME", "Put this one of the model's prompts before each text.",
                           [options](Arg a) { options->prompt_name = a.text(); }});
  return {.name = "embed",
          .summary = "Turn each text of a file into a vector.",
          .examples = {"stagecoach embed --model search/model --data documents.csv --out vectors.npy"},
          .groups = {group},
          .run =
              [options](const Invocation& invocation) {
                invocation.join_ranks(options->settings.hosts);
                write_embeddings(invocation.world, options->settings.inference(), options->prompt_name, options->out);
              },
          .on_every_rank = true,
          .share_training =
              [](GivenOptions& training) {
                take_trained_model(training);
                for (const char* name : {"data", "precision"}) training.erase(name);
              }};
}

}  // namespace stagecoach
