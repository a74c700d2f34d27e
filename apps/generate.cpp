#include <unistd.h>

#include <iostream>

#include "base/console.h"
#include "cli/job_options.h"
#include "cli/output.h"
#include "cluster/hosts.h"
#include "cluster/topology.h"
#include "train/answering/answer_file.h"
#include "train/completion.h"
#include "train/setup/defaults.h"

namespace stagecoach {
namespace {

struct GenerateOptions {
  Settings settings;
  CompletionSettings completion;
  std::optional<std::string> prompt;

  bool chat = false;
};

void finish_line(const Console& console, bool had_room) {
  print("\n");
  if (!had_room) console.warn("the text has filled the model's positions, so it ends here.");
}

/// Answers the prompt, or without one each line of stdin.
void converse(const Console& console, const GenerateOptions& options, const ChatTemplate& chat, Completer& completer) {
  std::vector<Message> messages;
  if (options.settings.reading.system) messages.push_back({"system", *options.settings.reading.system});
  const auto answer = [&](const std::string& question) {
    messages.push_back({"user", question});
    std::string reply;
    finish_line(console, completer.reply(chat, messages, [&](std::string_view text) {
      print(text);
      reply += text;
    }));
    messages.push_back({"assistant", reply});
  };
  if (options.prompt) return answer(*options.prompt);
  console.note(isatty(STDIN_FILENO) != 0 ? "Type a line, and the model answers. Ctrl-D ends the chat."
                                         : "The lines of stdin are one conversation, so each answer sees those before "
                                           "it. To answer each alone, use --data FILE.");
  for (std::string line; std::getline(std::cin, line);) {
    if (line.ends_with('\r')) line.pop_back();
    if (!line.empty()) answer(line);
  }
}

void answer_data(GenerateOptions& options, const Invocation& invocation) {
  Settings& settings = options.settings;
  if (options.prompt) throw InputError("--prompt and --data both give what to answer. Give one.");
  if (settings.resume && settings.out.empty()) throw InputError("--resume needs --out, the file to go on with.");
  settings.given = invocation.given;

  settings.reading.as_chat |= options.chat || options.settings.reading.system || !settings.chat_template.empty();
  const auto given = [&](const char* name) { return invocation.given.contains(name); };
  if (!given("temperature") && !given("top-k") && !given("top-p")) options.completion.sampling.temperature = 0;
  // Under `mpirun` stdout always seems a terminal, and the lines must not depend on that.
  answer_file(invocation.world, settings, options.completion, [](std::string_view lines) { print(printable(lines)); });
}

OptionGroup file_options(Settings& settings) {
  OptionGroup group{
      "A file of prompts",
      {{"data", "FILE...",
        "Answer each record, or each line of a text file, on its own. A completion or a last assistant's turn is left "
        "out of the prompt.",
        [&](Arg a) { settings.data = a.paths(); }},
       output_option("out", "FILE.jsonl", "Write a line for each: its own fields, and \"output\". Default: stdout.",
                     settings.out),
       {"resume", "", "Keep the lines that --out has, and go on after them.", [&](Arg) { settings.resume = true; }},
       {"batch-size", "N", "Records that are answered together, over all ranks. Default: 64 for each rank.",
        [&](Arg a) { settings.batch_size = a.count(1, 1 << 20); }}}};
  const OptionGroup shared = pick_options(
      "", settings,
      {"data-format", "encoding", "line-ends", "columns", "prompt-format", "as-chat", "timeout", "memory-budget"});
  group.options.insert(group.options.end(), shared.options.begin(), shared.options.end());
  return group;
}

void run(GenerateOptions& options, const Invocation& invocation) {
  if (!options.settings.data.empty()) return answer_data(options, invocation);
  if (!invocation.world.is_root()) return;
  for (const Option& option : file_options(options.settings).options) {
    if (invocation.given.contains(option.name)) throw InputError("--{} needs --data.", option.name);
  }
  const Console console(true);
  const Settings& settings = options.settings;
  require_system_text(settings.reading);
  const bool chatting = options.chat || options.settings.reading.system || !settings.chat_template.empty();
  if (!chatting && !options.prompt) throw InputError("generate needs --prompt TEXT, --chat, or --data FILE.");
  const ModelSource source =
      ModelSource::find(settings.model, settings.from_scratch ? HubFiles::kTokenizer : HubFiles::kAll, console.notes(),
                        folder_rules(settings));
  console.warn_of(source.warnings);
  if (!source.weights) console.warn(settings.model + " has no weights, so random ones write the text.");
  const auto chat = chatting ? std::optional(ChatTemplate::load(source.folder, settings.chat_template)) : std::nullopt;
  options.completion.threads = settings.hosts.threads.value_or(available_cores());
  const HostSurvey survey = share_hosts({RankEnvironment::here(settings.hosts)}, settings.hosts.precision);
  if (survey.precision_warning) console.warn(*survey.precision_warning);
  options.completion.precision = survey.precision;
  options.completion.base_bits = settings.base_bits;
  Completer completer(source, options.completion);
  if (chat) return converse(console, options, *chat, completer);
  finish_line(console,
              completer.continue_text(options.prompt.value_or(""), [](std::string_view text) { print(text); }));
}

}  // namespace

Command generate_command() {
  const auto options = std::make_shared<GenerateOptions>();
  GenerateOptions& o = *options;
  Sampling& sampling = o.completion.sampling;
  return {
      .name = "generate",
      .summary = "Continue a text, answer in a chat, or answer a whole file.",
      .examples = {R"(stagecoach generate --model run/model --prompt "The harbour master said" --max-tokens 40)",
                   R"(stagecoach generate --model run/model --chat --prompt "What is a stagecoach?" --temperature 0)",
                   "stagecoach generate --model run/model --data new.csv --columns prompt=text --out labelled.jsonl"},
      .groups =
          {pick_options("Model", o.settings,
                        {"model", "from-scratch", "ignore", "precision", "base-bits", "chat-template", "system",
                         "system-file", "threads"}),
           {"Text",
            {
                {"prompt", "TEXT", "What to continue, or under --chat the user's message.",
                 [&](Arg a) { o.prompt = a.word(); }},
                {"chat", "", "Answer as the assistant. Without --prompt, each line of stdin is a message.",
                 [&](Arg) { o.chat = true; }},

                {"max-tokens", "N", "The most tokens to write. Default: 128.",
                 [&](Arg a) { o.completion.max_tokens = a.count(0); }},
                {"temperature", "X",
                 "0 always takes the likeliest token. Default: 1; with --data 0, unless --top-k or --top-p is given.",
                 [&](Arg a) { sampling.temperature = a.number(); }},
                {"top-k", "N", "Sample from the N likeliest tokens; 0 for all. Default: 50.",
                 [&](Arg a) { sampling.top_k = a.count(0); }},
                {"top-p", "X", "Of those, from the fewest that hold this share of the probability. Default: 1.",
                 [&](Arg a) {
                   sampling.top_p = a.positive();
                   if (sampling.top_p > 1) a.refuse("a number above 0, up to 1");
                 }},
                {"seed", "N", "Fixes the sampling. Default: 0.",
                 [&](Arg a) { o.completion.seed = a.count(0, SIZE_MAX); }},
            }},
           file_options(o.settings)},
      .run = [options](const Invocation& invocation) { run(*options, invocation); },
      .on_every_rank = true};
}

}  // namespace stagecoach
