#include "train/settings.h"

#include "base/error.h"
#include "base/strings.h"

namespace stagecoach {

std::string shell_words(const GivenOptions& options) {
  std::vector<std::string> words;
  const auto add = [&](const std::string& name) {
    words.push_back("--" + name);
    for (const std::string& value : options.at(name)) {
      if (value.starts_with('-')) {
        words.back() += "=" + shell_quote(value);
      } else {
        words.push_back(shell_quote(value));
      }
    }
  };
  for (const char* name : {"model", "data"}) {
    if (options.contains(name)) add(name);
  }
  for (const auto& [name, values] : options) {
    if (name != "model" && name != "data") add(name);
  }
  return join(words, " ");
}

void check_combination(const Settings& settings) {
  const auto needs = [](bool given, std::string_view flag, bool present, std::string_view other) {
    if (given && !present) throw InputError("{} needs {}.", flag, other);
  };
  constexpr std::string_view kValidation = "--val-data or --val-split";
  constexpr std::string_view kFolder = "a folder to save in, which --no-save turns off";
  const bool lora = settings.lora_rank.has_value();
  const bool dynamic = settings.dynamic_batching != DynamicBatching::kOff;
  needs(settings.lora_alpha.has_value(), "--lora-alpha", lora, "--lora-rank");
  needs(!settings.lora_targets.empty(), "--lora-targets", lora, "--lora-rank");
  needs(settings.base_bits > 0, "--base-bits", lora, "--lora-rank, since quantized weights cannot be trained");
  needs(!settings.lora_init.empty(), "--lora-init", lora, "--lora-rank");
  needs(settings.eval_every.has_value(), "--eval-every", settings.validates(), kValidation);
  needs(settings.patience.has_value(), "--patience", settings.validates(), kValidation);
  needs(settings.keep_best, "--keep-best", settings.validates(), kValidation);
  needs(settings.keep_best, "--keep-best", !settings.no_save, kFolder);
  needs(settings.keep_best, "--keep-best", settings.save_every != 0, "snapshots, which --save-every 0 turns off");
  needs(!settings.train_tokens.empty() && settings.train_tokens.front() != "none" &&
            settings.train_tokens.front() != "auto",
        "--train-tokens", lora, "--lora-rank: without it, every token is trained");
  if (settings.val_split && !settings.val_data.empty()) {
    throw InputError("--val-split and --val-data both name the held-out data. Give one.");
  }
  needs(settings.resume, "--resume", !settings.out.empty(), "--out, the folder of the run");
  needs(settings.resume, "--resume", settings.save_every != 0, "snapshots, which --save-every 0 turns off");
  needs(settings.change_optimizer, "--change-optimizer", settings.resume, "--resume");
  needs(settings.save_every > 0, "--save-every", !settings.no_save, kFolder);
  if (settings.no_save && !settings.out.empty()) {
    throw InputError("--no-save keeps nothing, but --out names a folder. Give one.");
  }
  if (settings.steps && settings.epochs) throw InputError("--steps and --epochs both set the run's length. Give one.");
  if (dynamic && settings.max_batch_size && settings.min_batch_size > settings.max_batch_size) {
    throw InputError("--min-batch-size {} is above --max-batch-size {}.", settings.min_batch_size.value_or(0),
                     *settings.max_batch_size);
  }
}

}  // namespace stagecoach
