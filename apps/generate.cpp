#include <unistd.h>

#include <iostream>

#include "base/machine.h"
#include "cli/job_options.h"
#include "cli/output.h"
#include "report/console.h"
#include "train/completion.h"
#include "train/setup/hosts.h"

namespace stagecoach {
namespace {

struct GenerateOptions {
  Settings settings;
  CompletionSettings completion;
  std::optional<std::string> prompt;
  std::optional<std::string> system;
  bool chat = false;
};

void finish_line(const Console& console, bool had_room) {
  print("\n");
  if (!had_room) console.warn("the text has filled the model's positions, so it ends here.");
}

/// Answers the prompt, or without one each line of stdin.
void converse(const Console& console, const GenerateOptions& options, const ChatTemplate& chat, Completer& completer) {
  std::vector<Message> messages;
  if (options.system) messages.push_back({"system", *options.system});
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
  if (isatty(STDIN_FILENO) != 0) console.note("Type a line, and the model answers. Ctrl-D ends the chat.");
  for (std::string line; std::getline(std::cin, line);) {
    if (line.ends_with('\r')) line.pop_back();
    if (!line.empty()) answer(line);
  }
}

void run(GenerateOptions& options) {
  const Console console(true);
  const Settings& settings = options.settings;
  const bool chatting = options.chat || options.system || !settings.chat_template.empty();
  if (!chatting && !options.prompt) throw InputError("generate needs --prompt TEXT, or --chat.");
  const ModelSource source = ModelSource::find(settings.model, HubFiles::kAll, console.notes());
  console.warn_of(source.warnings);
  if (!source.weights) console.warn(settings.model + " has no weights, so random ones write the text.");
  const auto chat = chatting ? std::optional(ChatTemplate::load(source.folder, settings.chat_template)) : std::nullopt;
  options.completion.threads = settings.threads.value_or(available_cores());
  const HostSurvey survey = share_hosts({RankEnvironment::here(settings)}, settings.precision);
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
      .summary = "Continue a text, or answer in a chat, in one process.",
      .examples = {R"(stagecoach generate --model run/model --prompt "The harbour master said" --max-tokens 40)",
                   R"(stagecoach generate --model run/model --chat --prompt "What is a stagecoach?" --temperature 0)"},
      .groups = {pick_options("Model", o.settings, {"model", "precision", "base-bits", "chat-template", "threads"}),
                 {"Text",
                  {
                      {"prompt", "TEXT", "What to continue, or under --chat the user's message.",
                       [&](Arg a) { o.prompt = a.word(); }},
                      {"chat", "", "Answer as the assistant. Without --prompt, each line of stdin is a message.",
                       [&](Arg) { o.chat = true; }},
                      {"system", "TEXT", "The chat's system message.", [&](Arg a) { o.system = a.text(); }},
                      {"max-tokens", "N", "The most tokens to write. Default: 128.",
                       [&](Arg a) { o.completion.max_tokens = a.count(0); }},
                      {"temperature", "X", "0 always takes the likeliest token. Default: 1.",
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
                  }}},
      .run = [options](const Invocation&) { run(*options); }};
}

}  // namespace stagecoach
