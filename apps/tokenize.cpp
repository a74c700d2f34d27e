#include <fmt/format.h>

#include "cli/command.h"
#include "cli/job_options.h"
#include "cli/output.h"
#include "cluster/topology.h"
#include "data/preview.h"
#include "data/token_stream.h"
#include "tasks/table.h"
#include "train/setup/defaults.h"

namespace stagecoach {
namespace {

struct TokenizeOptions {
  Settings settings;
  fs::path out;
  size_t preview = 0;
};

void print_ids(const DataOptions& data, const Threads& threads, DataWarnings& warnings) {
  std::string text;
  bool first = true;
  for_each_token(
      data, threads,
      [&](std::span<const Token> tokens) {
        for (const Token token : tokens) {
          if (!std::exchange(first, false)) text += ' ';
          text += fmt::format_int(token).c_str();
        }
        print(text);
        text.clear();
      },
      &warnings);
  print("\n");
}

void run(const TokenizeOptions& options) {
  const Console console(true);
  const Settings& settings = options.settings;
  if (!options.out.empty()) require_writable(options.out, "--out");
  ModelSource source =
      ModelSource::find(settings.model.name, HubFiles::kTokenizer, console.notes(), {.ignored = {kIgnoreAll}});
  source.require_not_among_files(options.out, "--out");
  const Threads threads(settings.hosts.threads.value_or(available_cores()));
  DataOptions data = training_data(settings.data, source);
  data.find_files(WantedSplit::kTraining);

  source.require_positions(data.seq_len, fmt::format("--seq-len {}", data.seq_len));
  DataWarnings warnings;
  if (options.preview > 0) {
    const std::unique_ptr<Task> task = choose_task([&] { return kind_of(data); }, {});
    fit_to_task(*task, source, data);
    data.keep_short_tail = true;
    const auto dataset = task->open(data, threads);
    for (const std::string& line : dataset->summary().warnings) warnings.add(line);
    print(describe_data(dataset->summary(), data.seq_len) + "\n\n" +
          preview(*dataset, Tokenizer::load(source.folder, source.spec.vocab_size), options.preview));
  }
  if (!options.out.empty()) {
    console.note(fmt::format("Wrote {} to {}", plural(write_token_file(data, threads, options.out, &warnings), "token"),
                             options.out.string()));
  } else if (options.preview == 0) {
    print_ids(data, threads, warnings);
  }
  console.warn_of(warnings.lines());
}

}  // namespace

Command tokenize_command() {
  const auto options = std::make_shared<TokenizeOptions>();
  OptionGroup group = pick_options("Options", options->settings, {"model", "ignore", "data", "seq-len", "threads"});
  group.options.push_back(
      output_option("out", "FILE.bin", "Write an llm.c token file instead of printing the ids.", options->out));
  group.options.push_back({"preview", "N",
                           "Print the first N samples as the model sees them instead, with their targets marked.",
                           [options](Arg a) { options->preview = a.count(); }});
  return {.name = "tokenize",
          .summary = "Turn text into a model's token ids.",
          .examples = {"stagecoach tokenize --model distilbert/distilgpt2 --data notes.txt --out notes.bin"},
          .groups = {group, reading_options(options->settings)},
          .run = [options](const Invocation&) { run(*options); },
          .share_training = [](GivenOptions& training) { training.erase("out"); }};
}

}  // namespace stagecoach
