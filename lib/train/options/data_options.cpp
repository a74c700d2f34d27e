#include <fmt/ranges.h>

#include <cmath>

#include "base/strings.h"
#include "base/text_reader.h"
#include "data/reading_options.h"
#include "text/builtin_templates.h"
#include "train/options/groups.h"

namespace stagecoach::option_table {

namespace {

std::string deciding_validation(JobOf job) {
  const bool decides = job.settings().save.keep_best || job.settings().validation.patience;
  return decides ? recipe_hash(job.validation().dataset->fingerprint()) : "";
}

std::string spell_weights(JobOf job) { return fmt::format("{}", fmt::join(job.settings().data_weights, ",")); }

void take_system(std::string text, Reading& reading) {
  if (reading.system) throw InputError("--system and --system-file both give the system turn. Give one.");
  reading.system = std::move(text);
}

void take_chat(bool as_chat, Reading& reading) {
  if (reading.as_chat) throw InputError("--as-chat and --no-chat contradict each other. Give one.");
  reading.as_chat = as_chat;
}

void take_data(Arg argument, std::vector<fs::path>& files, Settings& settings) {
  files = argument.paths();
  std::ranges::copy(files, std::back_inserter(settings.model.rules.data));
}

void take_val_split(Arg argument, Settings& settings) {
  const double size = argument.positive();
  if (size >= 1 && size != std::floor(size)) argument.refuse("a share below 1, or a whole count");
  settings.validation.split = size;
}

}  // namespace

RunOptionGroup data_group() {
  return {"Data",
          {
              {"data",
               "FILE...",
               "Text; JSON Lines, JSON, CSV, .xlsx, Parquet or Arrow of texts, examples or chats; token files; or "
               "folders or patterns of those.",
               [](Arg a, Settings& s) { take_data(a, s.data.files, s); },
               {kSameContents, [](JobOf j) { return recipe_hash(j.data().dataset->fingerprint()); }},
               kRequiredPath},
              {"data-weights",
               "X,...",
               "The share of the samples that comes from each --data. Default: each sample once in an epoch.",
               [](Arg a, Settings& s) {
                 for (Arg item : a.items()) s.data_weights.push_back(item.positive());
               },
               {kFixed, spell_weights}},
              {"val-data",
               "FILE...",
               "Held-out data, whose loss is measured before, during and after training.",
               [](Arg a, Settings& s) { take_data(a, s.validation.files, s); },
               {kSameContents, deciding_validation},
               kOwnPath},
              {"val-sheet", "NAME", "The sheet of --val-data, if it is not that of --sheet.",
               [](Arg a, Settings& s) { s.validation.sheet = a.text(); }},
              {"val-split",
               "X",
               "Hold out this share of --data instead, or from 1 up this many samples, chosen by --seed.",
               [](Arg a, Settings& s) { take_val_split(a, s); },
               {kFixed, [](JobOf j) { return spelt(j.settings().validation.split); }},
               {.alternative = "val-data"}},
              {"eval-every", "N",
               "Steps between validations. Default: each epoch, and 4 to 10 times in a run of few epochs.",
               [](Arg a, Settings& s) { s.validation.every = a.count(); }},
              {"shuffle",
               "on|off",
               "Take samples in a new random order each epoch, or in file order. Default: on.",
               [](Arg a, Settings& s) { s.shuffle = a.choice() == 0; },
               {kFixed, [](JobOf j) { return spelt(j.settings().shuffle ? "on" : "off"); }}},
              {"seed",
               "N",
               "Fixes random weights, shuffling and dropout. Default: 0.",
               [](Arg a, Settings& s) { s.seed = a.count(0, SIZE_MAX); },
               {kFixed, [](JobOf j) { return spelt(j.settings().seed); }}},
              {"preview", "N", "Show the first N examples as the model sees them. Default: 2.",
               [](Arg a, Settings& s) { s.preview = a.count(0); }},
          }};
}

RunOptionGroup reading_group() {
  return {"Reading the data",
          {
              {"task", "auto|generate|classify|embed",
               "What the model is to do: write text, give labels, or give embeddings. Default: auto, by the model and "
               "the columns.",
               [](Arg a, Settings& s) {
                 s.data.use = std::array<std::optional<ModelUse>, 4>{std::nullopt, ModelUse::kGenerate,
                                                                     ModelUse::kClassify, ModelUse::kEmbed}[a.choice()];
               }},
              {"data-format", "auto|text|jsonl|json|csv|xlsx|parquet|arrow|tokens",
               "Default: auto, by the extension before any .gz or .zst. csv takes commas, semicolons or tabs.",
               [](Arg a, Settings& s) { s.data.reading.format = static_cast<DataFormat>(a.choice()); }},
              {"sheet", "NAME", "Of a workbook that has several. Default: the only one that has the columns.",
               [](Arg a, Settings& s) { s.data.reading.sheet = a.text(); }},
              {"encoding", "NAME",
               "Of files with no byte-order mark: any that iconv knows, such as windows-1252. Default: UTF-8.",
               [](Arg a, Settings& s) {
                 if (!is_encoding(a.text())) a.refuse("an encoding that `iconv --list` names, such as windows-1252");
                 s.data.reading.encoding = a.text();
               }},
              {"line-ends", "keep|lf", "lf reads a file as if it were saved with plain newlines. Default: lf.",
               [](Arg a, Settings& s) { s.data.reading.plain_newlines = a.choice() == 1; }},
              {"columns", "ROLE=NAME,...",
               "Which column or key is the text, prompt, completion, system, messages, chosen or rejected; a "
               "classifier's text, text_pair or label; or an embedding model's query, positive or negative. Default: "
               "those that the model was trained on, where a file has them.",
               [](Arg a, Settings& s) { take_columns(a, s.data.reading.columns); }},
              {"prompt-format", "TEXT", "Make the prompt of columns, as in 'Ticket: {subject}: {body}'.",
               [](Arg a, Settings& s) { s.data.reading.prompt_format = a.text(); }},
              {"as-chat",
               "",
               "Make each prompt and completion a user's and an assistant's turn. Default: as the model was trained, "
               "or else if it has a chat template.",
               [](Arg, Settings& s) { take_chat(true, s.data.reading); },
               {},
               {.alternative = "no-chat"}},
              {"no-chat", "", "Take each prompt and completion as plain text.",
               [](Arg, Settings& s) { take_chat(false, s.data.reading); }},
              {"system",
               "TEXT",
               "A system turn for chats that have none; '' for none. Default: the one that the model was trained with.",
               [](Arg a, Settings& s) { take_system(a.word(), s.data.reading); },
               {},
               {.alternative = "system-file"}},
              {"system-file",
               "FILE",
               "The same from a file, without the white space at its end.",
               [](Arg a, Settings& s) {
                 take_system(read_system_file(a), s.data.reading);
                 s.data.reading.system_from_file = true;
               },
               {},
               kOwnPath},
              {"chat-template", join(chat_template_names(), "|") + "|FILE.jinja",
               "How chats are written as text. Default: the model's own template.",
               [](Arg a, Settings& s) { s.data.chat_template = a.text(); }},
              {"token-dtype", "uint16|uint32|uint64", "The width of the ids in a token file with no header.",
               [](Arg a, Settings& s) {
                 s.data.reading.token_dtype =
                     std::array{TokenDtype::kUint16, TokenDtype::kUint32, TokenDtype::kUint64}[a.choice()];
               }},
          }};
}

}  // namespace stagecoach::option_table
