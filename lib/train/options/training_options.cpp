#include "base/strings.h"
#include "train/options/groups.h"

namespace stagecoach::option_table {

namespace {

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

}  // namespace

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
          {"epochs", "N",
           "Passes over the data, instead of --steps. Default: 1 to 4 by the data, or more for a very small file.",
           [](Arg a, Settings& s) { s.length.epochs = a.count(1, 1'000'000); }},
          {"patience", "N", "End the run after N validations in a row that are no better than the best.",
           [](Arg a, Settings& s) { s.validation.patience = a.count(); }},
          {"batch-size",
           "N",
           "Samples in a step, over all ranks. Default: 16, or 8 to fine-tune on fewer than 2,000 examples.",
           [](Arg a, Settings& s) { s.sizes.batch_size = a.count(1, kMostSequences); },
           {kFixed, [](JobOf j) { return spelt(j.request().sizes.batch_size); }}},
          {"microbatch-size", "N",
           "Samples that go through the pipeline together. Default: up to 512 tokens' worth beyond a shared "
           "prompt, and at most a quarter of each replica's share of the batch. For a large mixture of experts, up to "
           "2,048 tokens' worth.",
           [](Arg a, Settings& s) { s.sizes.microbatch_size = a.count(1, kMostSequences); }},
          {"share-prefixes",
           "on|off",
           "Compute the tokens that a step's examples start with in common, such as a system prompt, only once. It "
           "changes results only by rounding. Default: on.",
           [](Arg a, Settings& s) { s.sizes.share_prefixes = a.choice() == 0; },
           {kFree,
            [](JobOf j) {
              return j.data().profile.examples == 0 ? "" : spelt(j.request().sizes.sharing ? "on" : "off");
            }}},
          {"piece-tokens",
           "N|off",
           "Cut a longer microbatch into a piece for each so many tokens, so that one long sequence fills the "
           "pipeline. It changes results only by rounding. Default: 1024 if the data has sequences of over 2,048 "
           "tokens.",
           [](Arg a, Settings& s) { s.sizes.piece_tokens = a.text() == "off" ? 0 : a.count(); },
           {kFree,
            [](JobOf j) { return j.request().sizes.pieces.cuts() ? spelt(j.request().sizes.pieces.tokens) : ""; }}},
          {"head-slices",
           "N",
           "Cut the LM head into so many slices of the vocabulary, which different ranks can hold. It changes "
           "results only by rounding. Default: one for each 4,096 tokens, up to 32.",
           [](Arg a, Settings& s) { s.sizes.head_slices = a.count(1, 1024); },
           {kFree,
            [](JobOf j) { return j.model().options().head_slices > 1 ? spelt(j.model().options().head_slices) : ""; }}},
          {"seq-len",
           "N",
           "Tokens in a sequence; longer examples are left out. Default: 256 for text, and for examples what they "
           "need, up to the model's positions. A text to classify or embed is cut to it.",
           [](Arg a, Settings& s) { s.data.seq_len = a.count(); },
           {kFixed, [](JobOf j) { return spelt(j.settings().data.seq_len); }}},
      }};
}

RunOptionGroup optimizer_group() {
  return {
      "Optimizer",
      {
          {"lr",
           "X",
           "AdamW's learning rate. Default: 1e-4, or 2e-4 on JSON; for LoRA 1e-3, or 2e-3 on labels or JSON; and less "
           "above width 768. From random weights 1e-3, or less above width 512.",
           [](Arg a, Settings& s) { s.rate.peak = a.number(); },
           {kOptimizer, [](JobOf j) { return spelt(j.rate().peak); }}},
          {"lr-schedule",
           "constant|cosine|linear",
           "How the rate falls after the warm-up. Default: linear, or constant from random weights.",
           [](Arg a, Settings& s) {
             s.rate.decay = std::array{Decay::kConstant, Decay::kCosine, Decay::kLinear}[a.choice()];
           },
           {kOptimizer, [](JobOf j) { return spelt(to_string(j.rate().decay)); }}},
          {"warmup-steps",
           "N",
           "Steps over which the rate rises to --lr. Default: a sixteenth of the run, or 0 with --lr-schedule or from "
           "random weights.",
           [](Arg a, Settings& s) { s.rate.warmup_steps = a.count(0); },
           {kOptimizer, [](JobOf j) { return spelt(j.rate().warmup_steps); }}},
          {"min-lr",
           "X",
           "The rate on the last step, if it falls. Default: 0, or with --lr-schedule a tenth of --lr.",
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

}  // namespace stagecoach::option_table
