#include "cli/job_options.h"

#include <algorithm>
#include <cmath>

#include "base/strings.h"
#include "base/text_reader.h"
#include "model/architectures/presets.h"
#include "schedules/generators.h"
#include "text/builtin_templates.h"

namespace stagecoach {
namespace {

constexpr size_t kMostSequences = 1 << 20;
constexpr size_t kMostThreads = 1024;

OptionGroup model_group(Settings& s) {
  return {"Model",
          {
              {"model", "DIR|HUB_ID|PRESET",
               "A Hugging Face folder, OWNER/NAME on the hub, or a byte-level preset: " + join(preset_names(), ", ") +
                   ". A preset has random weights.",
               [&](Arg a) { s.model = a.text(); }, true},
              {"from-scratch", "", "Start from random weights, whatever the model has.",
               [&](Arg) { s.from_scratch = true; }},
              ignore_option([&](const std::string& name) {
                s.ignored.push_back(name);
                s.reading.ignored_keys.push_back(name);
              }),
              {"precision", "f32|bf16|auto",
               "What matrix products round their factors to; sums and weights stay float32. auto is bf16 if every "
               "rank's CPU has the instructions. Default: f32.",
               [&](Arg a) {
                 s.hosts.precision = std::array<std::optional<Precision>, 3>{Precision::kF32, Precision::kBf16,
                                                                             std::nullopt}[a.choice()];
               }},
              {"lora-rank", "N", "Freeze the model, and train low-rank adapters of this rank.",
               [&](Arg a) { s.lora_rank = a.count(1, 4096); }},
              {"lora-alpha", "X", "Scale the adapters by X / rank. Default: twice the rank.",
               [&](Arg a) { s.lora_alpha = a.positive(); }},
              {"lora-targets", "NAME,...",
               "The modules to adapt, such as q_proj,v_proj. Default: every linear layer of the blocks.",
               [&](Arg a) {
                 for (Arg item : a.items()) s.lora_targets.push_back(item.text());
               }},
              {"lora-init", "DIR", "Start from this peft adapter, of the same rank, alpha and targets.",
               [&](Arg a) { s.lora_init = a.text(); }},
              {"train-tokens", "auto|none|TOKEN,...",
               "With LoRA, also train these tokens' rows of the embedding and the head. auto takes those of the chat "
               "template that the model has not learnt. Default: none.",
               [&](Arg a) {
                 for (Arg item : a.items()) s.train_tokens.push_back(item.text());
               }},
              {"base-bits", "8|4",
               "Hold the blocks' frozen weights quantized to so many bits. Default: as they are stored.",
               [&](Arg a) { s.base_bits = a.choice() == 0 ? 8 : 4; }},
          }};
}

void take_columns(Arg argument, std::map<std::string, std::string>& columns) {
  for (Arg item : argument.items()) {
    const size_t equals = item.word().find('=');
    const std::string role = lower_case(trim(item.word().substr(0, equals)));
    const bool known =
        std::ranges::count(std::array{"text", "prompt", "completion", "system", "messages", "chosen", "rejected"},
                           role) > 0;
    if (!known || equals == std::string::npos || trim(item.word().substr(equals + 1)).empty() ||
        !columns.emplace(role, item.word().substr(equals + 1)).second) {
      argument.refuse(
          "ROLE=NAME for some of the roles text, prompt, completion, system, messages, chosen and rejected, each once");
    }
  }
  const size_t preferences = columns.contains("chosen") || columns.contains("rejected") ? 1 : 0;
  const size_t pairs = columns.contains("completion") || (columns.contains("prompt") && preferences == 0) ? 1 : 0;
  if (pairs + preferences + columns.count("text") + columns.count("messages") > 1) {
    argument.refuse("only one of these: text; prompt and completion; messages; prompt, chosen and rejected");
  }
}

void take_system(std::string text, Reading& reading) {
  if (reading.system) throw InputError("--system and --system-file both give the system turn. Give one.");
  reading.system = std::move(text);
}

std::string read_system_file(Arg argument) {
  std::string text = replace_all(replace_all(read_text(argument.text(), 16 * kMiB), "\r\n", "\n"), "\r", "\n");
  if (trim(text).empty()) throw InputError("--system-file {} is empty.", argument.text());
  return text.erase(text.find_last_not_of(" \t\n") + 1);
}

void take_val_split(Arg argument, Settings& settings) {
  const double size = argument.positive();
  if (size >= 1 && size != std::floor(size)) argument.refuse("a share below 1, or a whole count");
  settings.val_split = size;
}

OptionGroup data_group(Settings& s, bool required) {
  return {
      "Data",
      {
          {"data", "FILE...", "Text; JSON Lines, JSON, CSV or Parquet of texts, examples or chats; or token files.",
           [&](Arg a) { s.data = a.paths(); }, required},
          {"val-data", "FILE...", "Held-out data, whose loss is measured before, during and after training.",
           [&](Arg a) { s.val_data = a.paths(); }},
          {"val-split", "X", "Hold out this share of --data instead, or from 1 up this many samples, chosen by --seed.",
           [&](Arg a) { take_val_split(a, s); }},
          {"eval-every", "N",
           "Steps between validations. Default: each epoch, and 4 to 10 times in a run of few epochs.",
           [&](Arg a) { s.eval_every = a.count(); }},
          {"shuffle", "on|off", "Take samples in a new random order each epoch, or in file order. Default: on.",
           [&](Arg a) { s.shuffle = a.choice() == 0; }},
          {"seed", "N", "Fixes random weights, shuffling and dropout. Default: 0.",
           [&](Arg a) { s.seed = a.count(0, SIZE_MAX); }},
          {"preview", "N", "Show the first N examples as the model sees them. Default: 2.",
           [&](Arg a) { s.preview = a.count(0); }},
      }};
}

OptionGroup size_group(Settings& s) {
  return {
      "Length and sizes",
      {
          {"steps", "N", "Optimizer steps in the whole run, also on a resume.", [&](Arg a) { s.steps = a.count(); }},
          {"epochs", "N", "Passes over the data, instead of --steps. Default: 1.",
           [&](Arg a) { s.epochs = a.count(1, 1'000'000); }},
          {"patience", "N", "End the run after N validations in a row that are no better than the best.",
           [&](Arg a) { s.patience = a.count(); }},
          {"batch-size", "N", "Sequences, or pairs of preferences, in a step, over all ranks. Default: 16.",
           [&](Arg a) { s.batch_size = a.count(1, kMostSequences); }},
          {"microbatch-size", "N",
           "Sequences that go through the pipeline together. Default: 256 to 512 tokens' worth, if the batch allows.",
           [&](Arg a) { s.microbatch_size = a.count(1, kMostSequences); }},
          {"seq-len", "N",
           "Tokens in a sequence; longer examples are cut. Default: 256 for text and 1024 for examples, or the model's "
           "positions if fewer.",
           [&](Arg a) { s.seq_len = a.count(); }},
      }};
}

void take_betas(Arg argument, OptimizerSettings& optimizer) {
  const std::vector<Argument> betas = argument.items();
  if (betas.size() != 2) argument.refuse("two numbers, such as 0.9,0.95");
  optimizer.beta1 = betas[0].fraction();
  optimizer.beta2 = betas[1].fraction();
}

OptionGroup optimizer_group(Settings& s) {
  return {
      "Optimizer",
      {
          {"lr", "X",
           "AdamW's learning rate. Default: 2e-5 from a model's weights, 2e-4 for LoRA, and from random weights 1e-3, "
           "or less above width 512. For preferences, a twentieth of that.",
           [&](Arg a) { s.learning_rate = a.number(); }},
          {"lr-schedule", "constant|cosine|linear", "How the rate falls after the warm-up. Default: constant.",
           [&](Arg a) {
             s.decay = std::array{Decay::kConstant, Decay::kCosine, Decay::kLinear}[a.choice()];
           }},
          {"warmup-steps", "N", "Steps over which the rate rises to --lr. Default: 0.",
           [&](Arg a) { s.warmup_steps = a.count(0); }},
          {"min-lr", "X", "The rate on the last step, if it falls. Default: a tenth of --lr.",
           [&](Arg a) { s.min_learning_rate = a.number(); }},
          {"optimizer", "adamw|adamw-8bit", "adamw-8bit holds both moments in 2 bytes a weight, not 8. Default: adamw.",
           [&](Arg a) { s.optimizer.rule = update_rules()[a.choice()]; }},
          {"router-loss", "X", "The weight of a mixture's load-balancing loss. Default: 0.",
           [&](Arg a) { s.router_loss = a.number(); }},
          {"dpo-beta", "X",
           "For data with chosen and rejected answers: how close DPO stays to the starting model. Default: 0.1.",
           [&](Arg a) { s.dpo_beta = a.positive(); }},
          {"betas", "X,Y", "Default: 0.9,0.95.", [&](Arg a) { take_betas(a, s.optimizer); }},
          {"weight-decay", "X", "On tensors of two dimensions. Default: 0.1.",
           [&](Arg a) { s.optimizer.weight_decay = a.number(); }},
          {"clip", "X", "The largest norm of the whole gradient; 0 for no limit. Default: 1.",
           [&](Arg a) { s.optimizer.clip = a.number(); }},
          {"dropout", "X", "Replaces the config's dropout rates. Default: 0.",
           [&](Arg a) { s.dropout = a.fraction(); }},
      }};
}

void take_partition(Arg argument, std::vector<size_t>& partition) {
  if (argument.text() == "auto") return;
  for (Arg item : argument.items()) {
    if (!parse_count(item.text())) argument.refuse("auto, or the blocks of each stage, such as 4,4,3,1");
    partition.push_back(item.count(0));
  }
}

OptionGroup parallel_group(Settings& s) {
  return {"Ranks",
          {
              {"schedule", schedule_form(), "The order of each rank's work. Default: auto, the fastest that fits.",
               [&](Arg a) { s.choices.schedule = a.text(); }},
              {"chunks", "N", "Stages on each rank under interleaved. Default: 2.",
               [&](Arg a) { s.choices.chunks = a.count(1, 1024); }},
              {"partition", "auto|N,N,...",
               "Blocks on each stage. Default: auto, which balances the work and may cut inside a block.",
               [&](Arg a) { take_partition(a, s.choices.partition); }},
              {"replicas", "N", "Copies of the pipeline that share each batch. They divide mpirun's ranks. Default: 1.",
               [&](Arg a) { s.replicas = a.count(); }},
              {"threads", "N", "Threads in each rank. Default: its share of the cores that it may run on.",
               [&](Arg a) { s.hosts.threads = a.count(1, kMostThreads); }},
              {"timeout", "DURATION",
               "End the job when a rank shows no sign of life for this long. A slow rank does. Default: 2m.",
               [&](Arg a) { s.hosts.timeout_seconds = std::max(a.seconds(), 0.5); }},
          }};
}

OptionGroup memory_group(Settings& s) {
  return {
      "Memory",
      {
          {"memory-budget", "SIZE",
           "The most resident memory for each rank, such as 4GiB. Default: its share of nine tenths of its host or "
           "cgroup.",
           [&](Arg a) { s.hosts.memory_budget = a.bytes(); }},
          {"checkpoint-activations", "off|full|auto",
           "Recompute activations instead of keeping them: never, in every block, or the least that fits. Default: "
           "auto.",
           [&](Arg a) {
             s.choices.checkpointing =
                 std::array{Checkpointing::kOff, Checkpointing::kFull, Checkpointing::kAuto}[a.choice()];
           }},
          {"dynamic-batching", "off|micro|global",
           "micro finds the fastest microbatch size; global grows the batch while ranks idle. Both shrink it when "
           "memory is short. Default: off.",
           [&](Arg a) {
             s.dynamic_batching =
                 std::array{DynamicBatching::kOff, DynamicBatching::kMicro, DynamicBatching::kGlobal}[a.choice()];
           }},
          {"min-batch-size", "N", "The least that the adapted size may become. Default: 1.",
           [&](Arg a) { s.min_batch_size = a.count(1, kMostSequences); }},
          {"max-batch-size", "N", "The greatest. Default: 8 times the batch under global, and the batch under micro.",
           [&](Arg a) { s.max_batch_size = a.count(1, kMostSequences); }},
      }};
}

OptionGroup output_group(Settings& s) {
  return {"Output",
          {
              {"out", "DIR", "The run's folder. The trained model is DIR/model. Default: a new folder under runs/.",
               [&](Arg a) { s.out = a.text(); }},
              {"no-save", "", "Keep no model and no snapshot.", [&](Arg) { s.no_save = true; }},
              {"save-dtype", "f32|bf16|f16", "The type of the saved model's weights. Default: f32.",
               [&](Arg a) {
                 s.save_dtype = std::array{Dtype::kF32, Dtype::kBf16, Dtype::kF16}[a.choice()];
               }},
              {"save-every", "STEPS",
               "Steps between snapshots; 0 for none at all. Default: each minute or as 2% of the time allows, and at "
               "the end.",
               [&](Arg a) { s.save_every = a.count(0); }},
              {"keep", "N", "Snapshots to keep. Default: 2.", [&](Arg a) { s.keep = a.count(); }},
              {"keep-best", "", "Make DIR/model the weights with the least validation loss, not the last.",
               [&](Arg) { s.keep_best = true; }},
              {"resume", "", "Continue from the newest whole snapshot in --out, or start if there is none.",
               [&](Arg) { s.resume = true; }},
              {"change-optimizer", "",
               "With --resume: go on under another --lr, --lr-schedule, --warmup-steps, --min-lr, --clip, --betas or "
               "--weight-decay.",
               [&](Arg) { s.change_optimizer = true; }},
              {"time-limit", "DURATION", "Save and exit before this launch has run so long, such as 11h30m.",
               [&](Arg a) { s.time_limit_seconds = a.seconds(); }},
              output_option("report", "FILE.json", "Write the report for programs.", s.report),
              output_option("html", "FILE.html", "Write the report for people, as one page.", s.html),
              output_option("trace", "FILE.json", "Write what each rank did when, for Perfetto.", s.trace),
              {"tensorboard", "DIR", "Write each step's figures for TensorBoard.",
               [&](Arg a) { s.tensorboard = a.text(); }},
          }};
}

}  // namespace

Option ignore_option(const std::function<void(const std::string&)>& take) {
  return {"ignore", "NAME,...",
          "Go on without these tensors, config keys or keys of records, which are otherwise refused.", [take](Arg a) {
            for (Arg item : a.items()) take(item.text());
          }};
}

OptionGroup reading_options(Settings& s) {
  return {"Reading the data",
          {
              {"data-format", "auto|text|jsonl|json|csv|parquet|tokens",
               "Default: auto, by the extension before any .gz or .zst. csv takes commas, semicolons or tabs.",
               [&](Arg a) { s.reading.format = static_cast<DataFormat>(a.choice()); }},
              {"encoding", "NAME",
               "Of files with no byte-order mark: any that iconv knows, such as windows-1252. Default: UTF-8.",
               [&](Arg a) {
                 if (!is_encoding(a.text())) a.refuse("an encoding that `iconv --list` names, such as windows-1252");
                 s.reading.encoding = a.text();
               }},
              {"line-ends", "keep|lf", "lf reads a file as if it were saved with plain newlines. Default: keep.",
               [&](Arg a) { s.reading.plain_newlines = a.choice() == 1; }},
              {"columns", "ROLE=NAME,...",
               "Which column or key is the text, prompt, completion, system, messages, chosen or rejected.",
               [&](Arg a) { take_columns(a, s.reading.columns); }},
              {"prompt-format", "TEXT", "Make the prompt of columns, as in 'Ticket: {subject}: {body}'.",
               [&](Arg a) { s.reading.prompt_format = a.text(); }},
              {"as-chat", "", "Make each prompt and completion a user's and an assistant's turn.",
               [&](Arg) { s.reading.as_chat = true; }},
              {"system", "TEXT", "A system turn for chats that have none.",
               [&](Arg a) { take_system(a.text(), s.reading); }},
              {"system-file", "FILE", "The same from a file, without the white space at its end.",
               [&](Arg a) {
                 take_system(read_system_file(a), s.reading);
                 s.reading.system_from_file = true;
               }},
              {"chat-template", join(chat_template_names(), "|") + "|FILE.jinja",
               "How chats are written as text. Default: the model's own template.",
               [&](Arg a) { s.chat_template = a.text(); }},
              {"token-dtype", "uint16|uint32|uint64", "The width of the ids in a token file with no header.",
               [&](Arg a) {
                 s.token_dtype = std::array{TokenDtype::kUint16, TokenDtype::kUint32, TokenDtype::kUint64}[a.choice()];
               }},
          }};
}

std::string schedule_form() { return join(schedule_names(), "|") + "|auto|FILE.csv"; }

std::vector<OptionGroup> training_options(Settings& settings, bool data_required) {
  return {model_group(settings),     data_group(settings, data_required),
          reading_options(settings), size_group(settings),
          optimizer_group(settings), parallel_group(settings),
          memory_group(settings),    output_group(settings)};
}

OptionGroup pick_options(std::string title, Settings& settings, const std::vector<std::string>& names) {
  OptionGroup picked{std::move(title), {}};
  for (const OptionGroup& group : training_options(settings, true)) {
    std::ranges::copy_if(group.options, std::back_inserter(picked.options),
                         [&](const Option& option) { return std::ranges::count(names, option.name) > 0; });
  }
  return picked;
}

}  // namespace stagecoach
