#include "base/strings.h"
#include "base/units.h"
#include "train/options/groups.h"

namespace stagecoach::option_table {

namespace {

constexpr size_t kMostThreads = 1024;

void take_partition(Arg argument, std::vector<size_t>& partition) {
  if (argument.text() == "auto") return;
  for (Arg item : argument.items()) {
    if (!parse_count(item.text())) argument.refuse("auto, or the blocks of each stage, such as 4,4,3,1");
    partition.push_back(item.count(0));
  }
}

}  // namespace

RunOptionGroup parallel_group() {
  return {"Ranks",
          {
              {"schedule", schedule_form(), "The order of each rank's work. Default: auto, the fastest that fits.",
               [](Arg a, Settings& s) { s.choices.schedule = a.text(); }},
              {"chunks", "N",
               "Stages on each rank under interleaved and breadth-first. Default: 2, and auto tries up to 9.",
               [](Arg a, Settings& s) { s.choices.chunks = a.count(1, 1024); }},
              {"partition", "auto|N,N,...",
               "Blocks on each stage. Default: auto, which balances the work and may cut inside a block.",
               [](Arg a, Settings& s) { take_partition(a, s.choices.partition); }},
              {"replicas", "N", "Copies of the pipeline that share each batch. They divide the ranks. Default: 1.",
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
  return {"Memory",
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
              {"min-batch-size",
               "N",
               "The least that the adapted size may become. Default: 1 under micro, and the replicas under global.",
               [](Arg a, Settings& s) { s.sizes.least = a.count(1, kMostSequences); },
               {kRecalled}},
              {"max-batch-size",
               "N",
               "The greatest. Default: 8 times the batch under global, and the batch under micro.",
               [](Arg a, Settings& s) { s.sizes.most = a.count(1, kMostSequences); },
               {kRecalled}},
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
              {"save-dtype",
               "f32|bf16|f16",
               "The type of the saved model's weights. Default: f32.",
               [](Arg a, Settings& s) {
                 s.save.dtype = std::array{Dtype::kF32, Dtype::kBf16, Dtype::kF16}[a.choice()];
               },
               {kRecalled}},
              {"save-every",
               "STEPS",
               "Steps between snapshots; 0 for none at all. Default: each minute or as 2% of the time allows, and at "
               "the end.",
               [](Arg a, Settings& s) { s.save.every = a.count(0); },
               {kRecalled}},
              {"keep",
               "N",
               "Snapshots to keep. Default: 2.",
               [](Arg a, Settings& s) { s.save.keep = a.count(); },
               {kRecalled}},
              {"keep-best",
               "",
               "Make DIR/model the weights with the least validation loss, not the last. A --val-split needs 50 "
               "samples or 2,000 targets for that.",
               [](Arg, Settings& s) { s.save.keep_best = true; },
               {kFixed, [](JobOf j) { return spelt(j.settings().save.keep_best ? "given" : kNotGiven); }}},
              {"resume", "",
               "Continue from the newest whole snapshot in --out, with the options that the run had, or start if there "
               "is none.",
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
               "Write the report for people, as one page, and keep it up to date.",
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

}  // namespace stagecoach::option_table
