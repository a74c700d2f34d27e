#include "train/saving/recipe.h"

#include <fmt/ranges.h>

#include <array>
#include <set>

#include "base/hash.h"
#include "base/strings.h"
#include "base/units.h"
#include "base/version.h"
#include "kernels/cpu.h"

namespace stagecoach {
namespace {

/// A value that starts so is a hash, which would mean nothing in a message.
constexpr std::string_view kHashed = "xxh3:";

constexpr std::array kOptimizerKeys{"--lr",   "--lr-schedule", "--warmup-steps", "--min-lr",
                                    "--clip", "--betas",       "--weight-decay"};

}  // namespace

std::string recipe_hash(std::uint64_t hash) { return std::string(kHashed) + to_hex(hash); }

std::string describe_change(const std::string& flag, const std::string& then, const std::string& now) {
  const bool hashed = then.starts_with(kHashed) || now.starts_with(kHashed);
  return hashed ? flag + " changed" : fmt::format("{} was {} and is now {}", flag, then, now);
}

RunState initial_state(const Job& job, const TrainingLength& length, std::uint64_t weights_hash) {
  const Settings& settings = job.settings();
  const OptimizerSettings& optimizer = settings.optimizer;
  const LearningRate& rate = length.rate();
  const auto text = [](auto value) { return fmt::format("{}", value); };

  RunState state;
  state.microbatch_size = job.request().sizes.microbatch_size;
  state.lora = job.model().options().lora;
  state.from_scratch = settings.from_scratch;
  state.seed = settings.seed;
  state.hub_model = job.source().commit.empty() ? "" : settings.model;
  state.hub_commit = job.source().commit;
  state.first_format = settings.first_format;
  state.template_clock = settings.reading.clock;
  state.recipe = {{kConfigKey, recipe_hash(job.source().config_fingerprint())},
                  // Random weights are fixed by the seed, and matter again only if they stay frozen.
                  {kWeightsKey, job.source().weights || state.lora ? recipe_hash(weights_hash) : "random"},
                  {"--data", recipe_hash(job.data().dataset->fingerprint())},
                  {"--batch-size", text(job.request().sizes.batch_size)},
                  {"--seq-len", text(job.seq_len())},
                  {"--lr", text(rate.peak)},
                  {"--lr-schedule", text(to_string(rate.decay))},
                  {"--warmup-steps", text(rate.warmup_steps)},
                  {"--betas", fmt::format("{},{}", optimizer.beta1, optimizer.beta2)},
                  {"--weight-decay", text(optimizer.weight_decay)},
                  {"--clip", text(optimizer.clip)},
                  {"--dropout", text(settings.dropout)},
                  {"--seed", text(settings.seed)},
                  {"--shuffle", settings.shuffle ? "on" : "off"},
                  {"--dynamic-batching", text(to_string(settings.dynamic_batching))},
                  {"--optimizer", text(optimizer.rule->name)},
                  {"--base-bits", settings.base_bits > 0 ? text(settings.base_bits) : "not given"},
                  {"--router-loss", text(settings.router_loss)},
                  {"--val-split", settings.val_split ? text(*settings.val_split) : "not given"},
                  {"--keep-best", settings.keep_best ? "given" : "not given"},
                  {"--lora-rank", state.lora ? text(state.lora->rank) : "not given"}};
  const DataSummary& data = job.data().dataset->summary();
  state.facts = {

      {"data", fmt::format("{}, {}", plural(data.samples, sample_kind(data)), plural(data.tokens, "token"))},
      {"precision", text(to_string(job.survey().precision))}};
  if (job.source().is_on_hub()) state.facts["base"] = settings.model;
  if (settings.first_format < 3) {
    state.sampled_hashes["--data"] = recipe_hash(job.data().dataset->sampled_fingerprint());
    if (const Dataset* held_out = job.validation().dataset.get()) {
      state.sampled_hashes["--val-data"] = recipe_hash(held_out->sampled_fingerprint());
    }
  }
  if (data.preferences) state.recipe["--dpo-beta"] = text(settings.dpo_beta);
  // Otherwise the held-out data decides nothing.
  if (settings.keep_best || settings.patience) {
    state.recipe["--val-data"] = recipe_hash(job.validation().dataset->fingerprint());
  }
  if (rate.decay != Decay::kConstant) state.recipe["--min-lr"] = text(rate.least);
  if (state.lora || (job.source().spec.wrapped && job.source().weights)) {
    state.base_model = fs::is_directory(settings.model) ? fs::absolute(settings.model).string() : settings.model;
  }
  if (state.lora) {
    state.recipe["--lora-alpha"] = text(state.lora->alpha);
    state.recipe["--lora-targets"] = join(job.model().adapted_modules(), ",");
    state.recipe["--train-tokens"] =
        state.lora->tokens.empty() ? "none" : fmt::format("ids {}", fmt::join(state.lora->tokens, ","));
    state.recipe["--lora-init"] = recipe_hash(job.source().adapter ? job.source().adapter->fingerprint() : 0);
  }
  return state;
}

std::string reference_key(const Job& job, const RunState& state, std::uint64_t adapter_hash) {
  std::set<std::string_view> engines;
  for (const RankResources& rank : job.survey().ranks) engines.insert(to_string(rank.engine));
  const StepSizes& sizes = job.request().sizes;
  std::string key =
      fmt::format(" {} {} {} {} {} {} {} {}", version(), to_string(job.survey().precision), fmt::join(engines, ","),
                  simd_name(), blas_kernel_name(), sizes.microbatch_size, sizes.replicas, adapter_hash);
  // All of the rest, so that a new setting cannot be forgotten.
  for (const auto& [flag, value] : state.recipe) {
    if (std::ranges::count(kOptimizerKeys, flag) == 0) key += fmt::format(" {} {}", flag, value);
  }
  return key;
}

std::vector<SettingChange> require_same_recipe(const fs::path& snapshot, const RunState& saved, const RunState& now,
                                               bool change_optimizer) {
  std::vector<SettingChange> accepted;
  std::vector<std::string> refused;
  bool only_optimizer = true;
  for (const auto& [key, then] : saved.recipe) {
    const auto found = now.recipe.find(key);
    if (found == now.recipe.end() || found->second == then) continue;
    if (saved.format < 3 && now.sampled_hashes.contains(key) && now.sampled_hashes.at(key) == then) continue;
    const bool of_optimizer = std::ranges::count(kOptimizerKeys, key) > 0;
    if (of_optimizer && change_optimizer) {
      accepted.push_back({saved.progress.step, key, then, found->second});
      continue;
    }
    only_optimizer = only_optimizer && of_optimizer;
    refused.push_back(describe_change(key, then, found->second));
  }
  if (refused.empty()) return accepted;
  throw InputError("--resume: {} is of another run: {}. Put that back, {}or start a new run with another --out.",
                   snapshot.string(), join(refused, "; "),
                   only_optimizer ? "add --change-optimizer to go on with the change, " : "");
}

}  // namespace stagecoach
