#include <unistd.h>

#include <iostream>
#include <utility>

#include "base/console.h"
#include "base/terminal.h"
#include "cli/command.h"
#include "cli/job_options.h"
#include "cli/output.h"
#include "infer/answer_file.h"
#include "infer/classifier.h"
#include "infer/conversation.h"
#include "runtime/decoding/sampling.h"
#include "text/value_json.h"

namespace stagecoach {
namespace {

struct GenerateOptions {
  Settings settings;
  GenerationSettings generation;
  AnswerOutput output;
  std::optional<std::string> prompt;
  bool chat = false;
};

void for_each_message(const Console& console, FunctionRef<void(const std::string&)> answer) {
  console.note(is_terminal(STDIN_FILENO) ? "Type a line, and the model answers. Ctrl-D ends the chat."
                                         : "The lines of stdin are one conversation, so each answer sees those before "
                                           "it. To answer each alone, use --data FILE.");
  for (std::string line; std::getline(std::cin, line);) {
    if (line.ends_with('\r')) line.pop_back();
    if (!line.empty()) answer(line);
  }
}

/// Answers the prompt, or without one each line of stdin.
void converse(World& world, const GenerateOptions& options) {
  if (options.settings.data.reading.as_chat != true && !options.prompt) {
    throw InputError("generate needs --prompt TEXT, --chat, or --data FILE.");
  }
  if (options.generation.samples > 1 && !options.prompt) throw InputError("--samples needs --prompt or --data.");
  const Console console(world.is_root());
  ModelSource source = find_to_converse(world, console, options.settings.inference());
  require_writer(source, options.generation);
  if (source.spec.classifies()) {
    if (!world.is_root()) return;
    if (!options.prompt) {
      throw InputError("{} is a classifier, and holds no chats. Give --prompt or --data.", source.name);
    }
    return print(classify_alone(console, source, options.settings.inference(), *options.prompt) + "\n");
  }
  Conversation conversation(world, console, std::move(source), options.settings.inference(), options.generation,
                            options.prompt.value_or(""));
  if (!world.is_root()) return conversation.serve();
  const auto answer = [&](const std::string& prompt) {
    bool reasons = false;
    const auto show_reasoning = [&](std::string_view text) {
      reasons = true;
      std::cerr << printable(text);
    };
    const auto end_reasoning = [&] { std::cerr << (std::exchange(reasons, false) ? "\n" : ""); };
    const FinishReason finish = conversation.answer(prompt, show_reasoning, [&](std::string_view text) {
      end_reasoning();
      print(text);
    });
    end_reasoning();
    print("\n");
    if (finish == FinishReason::kPositions) console.warn("the text has filled the model's positions, so it ends here.");
  };
  if (!options.prompt) {
    for_each_message(console, answer);
  } else if (options.generation.samples == 1) {
    answer(*options.prompt);
  } else {
    // An answer may have line breaks of its own.
    for (const Answer& one : conversation.answer(*options.prompt)) print(printable(to_json(one.text)) + "\n");
  }
  conversation.end();
}

void answer_data(GenerateOptions& options, const Invocation& invocation) {
  Settings& settings = options.settings;
  if (options.prompt) throw InputError("--prompt and --data both give what to answer. Give one.");
  if (options.output.resume && options.output.path.empty()) {
    throw InputError("--resume needs --out, the file to go on with.");
  }

  if (!options.generation.sampling_given) options.generation.sampling.temperature = 0;
  // Under `mpirun` stdout always seems a terminal, and the lines must not depend on that.
  answer_file(invocation.world, settings.inference(), options.generation, options.output,
              [](std::string_view lines) { print(printable(lines)); });
}

OptionGroup file_options(GenerateOptions& options) {
  Settings& settings = options.settings;
  OptionGroup group{
      "A file of prompts",
      {{"data",
        "FILE...",
        "Answer each record, or each line of a text file, on its own. A completion or a last assistant's turn is left "
        "out of the prompt.",
        [&](Arg a) { settings.model.rules.data = settings.data.files = a.paths(); },
        {.across_ranks = AcrossRanks::kOwnPath}},
       output_option("out", "FILE.jsonl|FILE.csv",
                     "Write each with its own fields, and output, confidence, finish_reason and any reasoning. "
                     "Default: JSON Lines on stdout.",
                     options.output.path),
       {"resume", "", "Keep the lines that --out has, and go on after them.",
        [&](Arg) { options.output.resume = true; }},
       {"batch-size", "N",
        "Records that are answered together, over all ranks. Default: 64 for each rank, or 1024 for a classifier.",
        [&](Arg a) { settings.sizes.batch_size = a.count(1, 1 << 20); }}}};
  const OptionGroup shared = pick_options(
      "", settings, {"data-format", "sheet", "encoding", "line-ends", "columns", "prompt-format", "as-chat"});
  group.options.insert(group.options.end(), shared.options.begin(), shared.options.end());
  return group;
}

void run(GenerateOptions& options, const Invocation& invocation) {
  const auto given = [&](const char* name) { return invocation.given.contains(name); };
  options.generation.sampling_given =
      given("temperature") || given("top-k") || given("top-p") || options.generation.samples > 1;
  options.settings.given = invocation.given;
  invocation.join_ranks(options.settings.hosts);
  Reading& reading = options.settings.data.reading;
  if (options.chat && reading.as_chat == false) {
    throw InputError("--chat and --no-chat contradict each other. Give one.");
  }
  if (options.chat || reading.gives_system() || given("chat-template")) {
    reading.as_chat = reading.as_chat.value_or(true);
  }
  if (!options.settings.data.files.empty()) return answer_data(options, invocation);
  for (const Option& option : file_options(options).options) {
    if (invocation.given.contains(option.name)) throw InputError("--{} needs --data.", option.name);
  }
  converse(invocation.world, options);
}

}  // namespace

Command generate_command() {
  const auto options = std::make_shared<GenerateOptions>();
  GenerateOptions& o = *options;
  Sampling& sampling = o.generation.sampling;
  return {
      .name = "generate",
      .summary = "Continue a text, answer in a chat, or answer a whole file.",
      .examples = {R"(stagecoach generate --model run/model --prompt "The harbour master said" --max-tokens 40)",
                   R"(stagecoach generate --model run/model --chat --prompt "What is a stagecoach?" --temperature 0)",
                   "stagecoach generate --model run/model --data new.csv --out labelled.csv"},
      .groups = {pick_options("Model", o.settings,
                              {"model", "from-scratch", "ignore", "precision", "base-bits", "chat-template", "system",
                               "system-file", "no-chat", "threads", "memory-budget", "timeout"}),
                 {"Text",
                  {
                      {"prompt", "TEXT", "What to continue, or under --chat the user's message.",
                       [&](Arg a) { o.prompt = a.word(); }},
                      {"chat", "",
                       "Answer as the assistant, as a model that was tuned on chats does anyway. Without --prompt, "
                       "each line of stdin is a message.",
                       [&](Arg) { o.chat = true; }},

                      {"max-tokens", "N", "The most tokens to write. Default: 128.",
                       [&](Arg a) { o.generation.max_tokens = a.count(0); }},
                      {"temperature", "X",
                       "0 always takes the likeliest token. Default: 1; 0 with --data or a model tuned on examples, "
                       "unless --top-k, --top-p or --samples is given.",
                       [&](Arg a) { sampling.temperature = a.number(); }},
                      {"top-k", "N", "Sample from the N likeliest tokens; 0 for all. Default: 50.",
                       [&](Arg a) { sampling.top_k = a.count(0); }},
                      {"top-p", "X", "Of those, from the fewest that hold this share of the probability. Default: 1.",
                       [&](Arg a) {
                         sampling.top_p = a.positive();
                         if (sampling.top_p > 1) a.refuse("a number above 0, up to 1");
                       }},
                      {"samples", "N",
                       "Answers for each prompt, a line each, from one prefill. With --prompt, each is a JSON string. "
                       "Default: 1.",
                       [&](Arg a) { o.generation.samples = a.count(1, 4096); }},
                      labels_option(o.settings),
                      {"seed", "N", "Fixes the sampling. Default: 0.",
                       [&](Arg a) { o.generation.seed = a.count(0, SIZE_MAX); }},
                  }},
                 file_options(o),
                 {"Ranks",
                  {{"replicas", "N",
                    "Copies of the model, each a pipeline over its share of the ranks. Default: as many as the memory "
                    "budget allows.",
                    [&](Arg a) { o.settings.sizes.replicas = a.count(); }}}}},
      .run = [options](const Invocation& invocation) { run(*options, invocation); },
      .on_every_rank = true,
      .share_training =
          [](GivenOptions& training) {
            take_trained_model(training);
            for (const char* name : {"data", "encoding", "line-ends", "timeout", "memory-budget", "replicas"}) {
              training.erase(name);
            }
          }};
}

}  // namespace stagecoach
