#include <fmt/ranges.h>

#include <cmath>

#include "base/strings.h"
#include "base/text_reader.h"
#include "data/reading_options.h"
#include "model/architectures/presets.h"
#include "schedules/generators.h"
#include "tasks/table.h"
#include "train/options.h"

namespace stagecoach {
namespace {

constexpr size_t kMostSequences = 1 << 20;
constexpr size_t kMostThreads = 1024;

constexpr OptionRules kOwnPath{.across_ranks = AcrossRanks::kOwnPath};
constexpr OptionRules kOwnValue{.across_ranks = AcrossRanks::kOwnValue};
constexpr OptionRules kRequiredPath{.required = true, .across_ranks = AcrossRanks::kOwnPath};

using enum OnResume;
using JobOf = const Job&;

template <typename Value>
std::string spelt(const Value& value) {
  return fmt::format("{}", value);
}

template <typename Value>
std::string spelt(const std::optional<Value>& value) {
  return value ? spelt(*value) : kNotGiven;
}

/// What `spell` makes of the job's LoRA settings, or nothing without LoRA.
template <typename Spell>
std::string if_lora(JobOf job, const Spell& spell) {
  const std::optional<LoraSettings>& lora = job.model().options().lora;
  return lora ? spell(*lora) : "";
}

std::string spell_tokens(const LoraSettings& lora) {
  return lora.tokens.empty() ? "none" : fmt::format("ids {}", fmt::join(lora.tokens, ","));
}

std::string starting_adapter(JobOf job) {
  const std::optional<WeightFiles>& adapter = job.source().adapter;
  return job.model().options().lora ? recipe_hash(adapter ? adapter->fingerprint() : 0) : "";
}

std::string deciding_validation(JobOf job) {
  const bool decides = job.settings().save.keep_best || job.settings().validation.patience;
  return decides ? recipe_hash(job.validation().dataset->fingerprint()) : "";
}

RunOptionGroup model_group() {
  return {
      "Model",
      {
          {"model",
           "DIR|HUB_ID|PRESET",
           "A Hugging Face folder, OWNER/NAME on the hub, or a byte-level preset: " + join(preset_names(), ", ") +
               ". A preset has random weights.",
           [](Arg a, Settings& s) { s.model.name = a.text(); },
           {},
           kRequiredPath},
          {"from-scratch", "", "Start from random weights, whatever the model has.",
           [](Arg, Settings& s) { s.model.from_scratch = true; }},
          {"ignore", "NAME,...",
           "Go on without these tensors, config keys or keys of records, which are otherwise refused.",
           [](Arg a, Settings& s) {
             for (Arg item : a.items()) s.model.rules.ignored.push_back(item.text());
             s.data.reading.ignored_keys = s.model.rules.ignored;
           }},
          {"precision", "f32|bf16|auto",
           "What matrix products round their factors to; sums and weights stay float32. auto is bf16 if every "
           "rank's CPU has the instructions. Default: f32.",
           [](Arg a, Settings& s) {
             s.hosts.precision =
                 std::array<std::optional<Precision>, 3>{Precision::kF32, Precision::kBf16, std::nullopt}[a.choice()];
           }},
          {"lora-rank",
           "N",
           "Freeze the model, and train low-rank adapters of this rank.",
           [](Arg a, Settings& s) { s.model.lora_rank = a.count(1, 4096); },
           {kFixed, [](JobOf j) { return spelt(j.settings().model.lora_rank); }}},
          {"lora-alpha",
           "X",
           "Scale the adapters by X / rank. Default: twice the rank.",
           [](Arg a, Settings& s) { s.model.lora_alpha = a.positive(); },
           {kFixed, [](JobOf j) { return if_lora(j, [](const LoraSettings& lora) { return spelt(lora.alpha); }); }}},
          {"lora-targets",
           "NAME,...",
           "The modules to adapt, such as q_proj,v_proj. Default: every linear layer of the blocks.",
           [](Arg a, Settings& s) {
             for (Arg item : a.items()) s.model.lora_targets.push_back(item.text());
           },
           {kFixed, [](JobOf j) { return join(j.model().adapted_modules(), ","); }}},
          {"lora-init",
           "DIR",
           "Start from this peft adapter, of the same rank, alpha and targets.",
           [](Arg a, Settings& s) { s.model.lora_init = a.text(); },
           {kSameContents, starting_adapter},
           kOwnPath},
          {"train-tokens",
           "auto|none|TOKEN,...",
           "With LoRA, also train these tokens' rows of the embedding and the head. auto takes those of the chat "
           "template that the model has not learnt. Default: none.",
           [](Arg a, Settings& s) {
             for (Arg item : a.items()) s.model.train_tokens.push_back(item.text());
           },
           {kFixed, [](JobOf j) { return if_lora(j, spell_tokens); }}},
          {"base-bits",
           "8|4",
           "Hold the blocks' frozen weights quantized to so many bits. Default: as they are stored.",
           [](Arg a, Settings& s) { s.model.base_bits = a.choice() == 0 ? 8 : 4; },
           {kFixed,
            [](JobOf j) {
              return j.settings().model.base_bits > 0 ? spelt(j.settings().model.base_bits) : kNotGiven;
            }}},
      }};
}

void take_system(std::string text, Reading& reading) {
  if (reading.system) throw InputError("--system and --system-file both give the system turn. Give one.");
  reading.system = std::move(text);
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

RunOptionGroup data_group() {
  return {"Data",
          {
              {"data",
               "FILE...",
               "Text; JSON Lines, JSON, CSV or Parquet of texts, examples or chats; or token files.",
               [](Arg a, Settings& s) { take_data(a, s.data.files, s); },
               {kSameContents, [](JobOf j) { return recipe_hash(j.data().dataset->fingerprint()); }},
               kRequiredPath},
              {"val-data",
               "FILE...",
               "Held-out data, whose loss is measured before, during and after training.",
               [](Arg a, Settings& s) { take_data(a, s.validation.files, s); },
               {kSameContents, deciding_validation},
               kOwnPath},
              {"val-split",
               "X",
               "Hold out this share of --data instead, or from 1 up this many samples, chosen by --seed.",
               [](Arg a, Settings& s) { take_val_split(a, s); },
               {kFixed, [](JobOf j) { return spelt(j.settings().validation.split); }}},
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

RunOptionGroup size_group() {
  return {
      "Length and sizes",
      {
          {"steps",
           "N",
           "Optimizer steps in the whole run, also on a resume.",
           [](Arg a, Settings& s) { s.length.steps = a.count(); },
           {},
           {.alternative = "epochs"}},
          {"epochs", "N", "Passes over the data, instead of --steps. Default: 1.",
           [](Arg a, Settings& s) { s.length.epochs = a.count(1, 1'000'000); }},
          {"patience", "N", "End the run after N validations in a row that are no better than the best.",
           [](Arg a, Settings& s) { s.validation.patience = a.count(); }},
          {"batch-size",
           "N",
           "Samples in a step, over all ranks. Default: 16.",
           [](Arg a, Settings& s) { s.sizes.batch_size = a.count(1, kMostSequences); },
           {kFixed, [](JobOf j) { return spelt(j.request().sizes.batch_size); }}},
          {"microbatch-size", "N",
           "Samples that go through the pipeline together. Default: up to 512 tokens' worth, and at most a quarter of "
           "each replica's share of the batch.",
           [](Arg a, Settings& s) { s.sizes.microbatch_size = a.count(1, kMostSequences); }},
          {"seq-len",
           "N",
           "Tokens in a sequence; longer examples are cut. Default: 256 for text and 1024 for examples, or the model's "
           "positions if fewer.",
           [](Arg a, Settings& s) { s.data.seq_len = a.count(); },
           {kFixed, [](JobOf j) { return spelt(j.seq_len()); }}},
      }};
}

void take_betas(Arg argument, OptimizerSettings& optimizer) {
  const std::vector<Argument> betas = argument.items();
  if (betas.size() != 2) argument.refuse("two numbers, such as 0.9,0.95");
  optimizer.beta1 = betas[0].fraction();
  optimizer.beta2 = betas[1].fraction();
}

std::string optimizer_form() {
  std::vector<std::string> names;
  for (const UpdateRule* rule : update_rules()) names.emplace_back(rule->name);
  return join(names, "|");
}

RunOptionGroup optimizer_group() {
  return {
      "Optimizer",
      {
          {"lr",
           "X",
           "AdamW's learning rate. Default: 2e-5 from a model's weights, 2e-4 for LoRA, and from random weights 1e-3, "
           "or less above width 512.",
           [](Arg a, Settings& s) { s.rate.peak = a.number(); },
           {kOptimizer, [](JobOf j) { return spelt(j.rate().peak); }}},
          {"lr-schedule",
           "constant|cosine|linear",
           "How the rate falls after the warm-up. Default: constant.",
           [](Arg a, Settings& s) {
             s.rate.decay = std::array{Decay::kConstant, Decay::kCosine, Decay::kLinear}[a.choice()];
           },
           {kOptimizer, [](JobOf j) { return spelt(to_string(j.rate().decay)); }}},
          {"warmup-steps",
           "N",
           "Steps over which the rate rises to --lr. Default: 0.",
           [](Arg a, Settings& s) { s.rate.warmup_steps = a.count(0); },
           {kOptimizer, [](JobOf j) { return spelt(j.rate().warmup_steps); }}},
          {"min-lr",
           "X",
           "The rate on the last step, if it falls. Default: a tenth of --lr.",
           [](Arg a, Settings& s) { s.rate.least = a.number(); },
           {kOptimizer, [](JobOf j) { return j.rate().decay == Decay::kConstant ? "" : spelt(j.rate().least); }}},
          {"optimizer",
           optimizer_form(),
           "adamw-8bit holds both moments in 2 bytes a weight, not 8. Default: adamw.",
           [](Arg a, Settings& s) { s.optimizer.rule = update_rules()[a.choice()]; },
           {kFixed, [](JobOf j) { return spelt(j.settings().optimizer.rule->name); }}},
          {"router-loss",
           "X",
           "The weight of a mixture's load-balancing loss. Default: 0.",
           [](Arg a, Settings& s) { s.model.router_loss = a.number(); },
           {kFixed, [](JobOf j) { return spelt(j.settings().model.router_loss); }}},
          {"betas",
           "X,Y",
           "Default: 0.9,0.95.",
           [](Arg a, Settings& s) { take_betas(a, s.optimizer); },
           {kOptimizer,
            [](JobOf j) { return spelt(j.settings().optimizer.beta1) + "," + spelt(j.settings().optimizer.beta2); }}},
          {"weight-decay",
           "X",
           "On tensors of two dimensions. Default: 0.1.",
           [](Arg a, Settings& s) { s.optimizer.weight_decay = a.number(); },
           {kOptimizer, [](JobOf j) { return spelt(j.settings().optimizer.weight_decay); }}},
          {"clip",
           "X",
           "The largest norm of the whole gradient; 0 for no limit. Default: 1.",
           [](Arg a, Settings& s) { s.optimizer.clip = a.number(); },
           {kOptimizer, [](JobOf j) { return spelt(j.settings().optimizer.clip); }}},
          {"dropout",
           "X",
           "Replaces the config's dropout rates. Default: 0.",
           [](Arg a, Settings& s) { s.dropout = a.fraction(); },
           {kFixed, [](JobOf j) { return spelt(j.settings().dropout); }}},
      }};
}

void take_partition(Arg argument, std::vector<size_t>& partition) {
  if (argument.text() == "auto") return;
  for (Arg item : argument.items()) {
    if (!parse_count(item.text())) argument.refuse("auto, or the blocks of each stage, such as 4,4,3,1");
    partition.push_back(item.count(0));
  }
}

RunOptionGroup parallel_group() {
  return {"Ranks",
          {
              {"schedule", schedule_form(), "The order of each rank's work. Default: auto, the fastest that fits.",
               [](Arg a, Settings& s) { s.choices.schedule = a.text(); }},
              {"chunks", "N", "Stages on each rank under interleaved. Default: 2.",
               [](Arg a, Settings& s) { s.choices.chunks = a.count(1, 1024); }},
              {"partition", "auto|N,N,...",
               "Blocks on each stage. Default: auto, which balances the work and may cut inside a block.",
               [](Arg a, Settings& s) { take_partition(a, s.choices.partition); }},
              {"replicas", "N", "Copies of the pipeline that share each batch. They divide mpirun's ranks. Default: 1.",
               [](Arg a, Settings& s) { s.sizes.replicas = a.count(); }},
              {"threads",
               "N",
               "Threads in each rank. Default: its share of the cores that it may run on.",
               [](Arg a, Settings& s) { s.hosts.threads = a.count(1, kMostThreads); },
               {},
               kOwnValue},
              {"timeout", "DURATION",
               "End the job when a rank shows no sign of life for this long. A slow rank does. Default: 2m.",
               [](Arg a, Settings& s) { s.hosts.timeout_seconds = std::max(a.seconds(), 0.5); }},
          }};
}

RunOptionGroup memory_group() {
  return {
      "Memory",
      {
          {"memory-budget",
           "SIZE",
           "The most resident memory for each rank, such as 4GiB. Default: its share of nine tenths of its host or "
           "cgroup.",
           [](Arg a, Settings& s) { s.hosts.memory_budget = a.bytes(); },
           {},
           kOwnValue},
          {"checkpoint-activations", "off|full|auto",
           "Recompute activations instead of keeping them: never, in every block, or the least that fits. Default: "
           "auto.",
           [](Arg a, Settings& s) {
             s.choices.checkpointing =
                 std::array{Checkpointing::kOff, Checkpointing::kFull, Checkpointing::kAuto}[a.choice()];
           }},
          {"dynamic-batching",
           "off|micro|global",
           "micro finds the fastest microbatch size; global grows the batch while ranks idle. Both shrink it when "
           "memory is short. Default: off.",
           [](Arg a, Settings& s) {
             s.sizes.dynamic =
                 std::array{DynamicBatching::kOff, DynamicBatching::kMicro, DynamicBatching::kGlobal}[a.choice()];
           },
           {kFixed, [](JobOf j) { return spelt(to_string(j.settings().sizes.dynamic)); }}},
          {"min-batch-size", "N",
           "The least that the adapted size may become. Default: 1 under micro, and the replicas under global.",
           [](Arg a, Settings& s) { s.sizes.least = a.count(1, kMostSequences); }},
          {"max-batch-size", "N", "The greatest. Default: 8 times the batch under global, and the batch under micro.",
           [](Arg a, Settings& s) { s.sizes.most = a.count(1, kMostSequences); }},
      }};
}

RunOptionGroup output_group() {
  return {"Output",
          {
              {"out",
               "DIR",
               "The run's folder. The trained model is DIR/model. Default: a new folder under runs/.",
               [](Arg a, Settings& s) { s.save.out = a.text(); },
               {},
               {.alternative = "no-save"}},
              {"no-save", "", "Keep no model and no snapshot.", [](Arg, Settings& s) { s.save.no_save = true; }},
              {"save-dtype", "f32|bf16|f16", "The type of the saved model's weights. Default: f32.",
               [](Arg a, Settings& s) {
                 s.save.dtype = std::array{Dtype::kF32, Dtype::kBf16, Dtype::kF16}[a.choice()];
               }},
              {"save-every", "STEPS",
               "Steps between snapshots; 0 for none at all. Default: each minute or as 2% of the time allows, and at "
               "the end.",
               [](Arg a, Settings& s) { s.save.every = a.count(0); }},
              {"keep", "N", "Snapshots to keep. Default: 2.", [](Arg a, Settings& s) { s.save.keep = a.count(); }},
              {"keep-best",
               "",
               "Make DIR/model the weights with the least validation loss, not the last.",
               [](Arg, Settings& s) { s.save.keep_best = true; },
               {kFixed, [](JobOf j) { return spelt(j.settings().save.keep_best ? "given" : kNotGiven); }}},
              {"resume", "", "Continue from the newest whole snapshot in --out, or start if there is none.",
               [](Arg, Settings& s) { s.save.resume = true; }},
              {"change-optimizer", "",
               "With --resume: go on under another --lr, --lr-schedule, --warmup-steps, --min-lr, --clip, --betas or "
               "--weight-decay.",
               [](Arg, Settings& s) { s.save.change_optimizer = true; }},
              {"time-limit", "DURATION", "Save and exit before this launch has run so long, such as 11h30m.",
               [](Arg a, Settings& s) { s.time_limit_seconds = a.seconds(); }},
              {"report",
               "FILE.json",
               "Write the report for programs.",
               [](Arg a, Settings& s) { s.reports.json = a.text(); },
               {},
               {.writes = true}},
              {"html",
               "FILE.html",
               "Write the report for people, as one page.",
               [](Arg a, Settings& s) { s.reports.html = a.text(); },
               {},
               {.writes = true}},
              {"trace",
               "FILE.json",
               "Write what each rank did when, for Perfetto.",
               [](Arg a, Settings& s) { s.reports.trace = a.text(); },
               {},
               {.writes = true}},
              {"tensorboard", "DIR", "Write each step's figures for TensorBoard.",
               [](Arg a, Settings& s) { s.reports.tensorboard = a.text(); }},
          }};
}

RunOptionGroup reading_group() {
  return {"Reading the data",
          {
              {"data-format", "auto|text|jsonl|json|csv|parquet|tokens",
               "Default: auto, by the extension before any .gz or .zst. csv takes commas, semicolons or tabs.",
               [](Arg a, Settings& s) { s.data.reading.format = static_cast<DataFormat>(a.choice()); }},
              {"encoding", "NAME",
               "Of files with no byte-order mark: any that iconv knows, such as windows-1252. Default: UTF-8.",
               [](Arg a, Settings& s) {
                 if (!is_encoding(a.text())) a.refuse("an encoding that `iconv --list` names, such as windows-1252");
                 s.data.reading.encoding = a.text();
               }},
              {"line-ends", "keep|lf", "lf reads a file as if it were saved with plain newlines. Default: keep.",
               [](Arg a, Settings& s) { s.data.reading.plain_newlines = a.choice() == 1; }},
              {"columns", "ROLE=NAME,...",
               "Which column or key is the text, prompt, completion, system, messages, chosen or rejected.",
               [](Arg a, Settings& s) { take_columns(a, s.data.reading.columns); }},
              {"prompt-format", "TEXT", "Make the prompt of columns, as in 'Ticket: {subject}: {body}'.",
               [](Arg a, Settings& s) { s.data.reading.prompt_format = a.text(); }},
              {"as-chat", "", "Make each prompt and completion a user's and an assistant's turn.",
               [](Arg, Settings& s) { s.data.reading.as_chat = true; }},
              {"system",
               "TEXT",
               "A system turn for chats that have none.",
               [](Arg a, Settings& s) { take_system(a.text(), s.data.reading); },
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

}  // namespace

std::string schedule_form() { return join(schedule_names(), "|") + "|auto|FILE.csv"; }

std::vector<RunOptionGroup> run_options() {
  RunOptionGroup objective{"Objective", {}};
  for (const Option& option : task_options()) {
    objective.options.push_back(
        {option.name, option.form, option.help, [take = option.take](Arg a, Settings&) { take(a); }, {}, option.rules});
  }
  return {model_group(),     data_group(),     reading_group(), size_group(),  objective,
          optimizer_group(), parallel_group(), memory_group(),  output_group()};
}

}  // namespace stagecoach
