#include "train/settings.h"

#include "base/error.h"
#include "base/units.h"
#include "tasks/table.h"

namespace stagecoach {

DataOptions ValidationSettings::options(DataOptions training) const {
  training.files = files;
  training.sources.clear();
  training.scores_sources = true;
  training.keep_short_tail = true;
  training.flag = "--val-data";
  training.reading.sheet_flag = "--val-sheet";
  if (!sheet.empty()) training.reading.sheet = sheet;
  training.find_files(WantedSplit::kValidation);
  return training;
}

void check_combination(const Settings& settings) {
  const auto needs = [](bool given, std::string_view flag, bool present, std::string_view other) {
    if (given && !present) throw InputError("{} needs {}.", flag, other);
  };
  constexpr std::string_view kValidation = "--val-data or --val-split";
  constexpr std::string_view kFolder = "a folder to save in, which --no-save turns off";
  const bool lora = settings.model.lora_rank.has_value();
  const std::unique_ptr<Task> asked = task_asked_for(settings.given);
  const bool dynamic = settings.sizes.dynamic != DynamicBatching::kOff;
  needs(settings.model.lora_alpha.has_value(), "--lora-alpha", lora, "--lora-rank");
  needs(!settings.model.lora_targets.empty(), "--lora-targets", lora, "--lora-rank");
  needs(settings.model.base_bits > 0, "--base-bits", lora || (asked && asked->has_frozen_model()),
        "--lora-rank, since quantized weights cannot be trained");
  needs(!settings.model.lora_init.empty(), "--lora-init", lora, "--lora-rank");
  needs(!settings.validation.sheet.empty(), "--val-sheet", !settings.validation.files.empty(), "--val-data");
  needs(settings.validation.every.has_value(), "--eval-every", settings.validation.wanted(), kValidation);
  needs(settings.validation.patience.has_value(), "--patience", settings.validation.wanted(), kValidation);
  needs(settings.save.keep_best, "--keep-best", settings.validation.wanted(), kValidation);
  needs(settings.save.keep_best, "--keep-best", !settings.save.no_save, kFolder);
  needs(settings.save.keep_best, "--keep-best", settings.save.every != 0, "snapshots, which --save-every 0 turns off");
  needs(!settings.model.train_tokens.empty() && settings.model.train_tokens.front() != "none" &&
            settings.model.train_tokens.front() != "auto",
        "--train-tokens", lora, "--lora-rank: without it, every token is trained");
  if (settings.validation.split && !settings.validation.files.empty()) {
    throw InputError("--val-split and --val-data both name the held-out data. Give one.");
  }
  needs(settings.save.resume, "--resume", !settings.save.out.empty(), "--out, the folder of the run");
  needs(settings.save.resume, "--resume", settings.save.every != 0, "snapshots, which --save-every 0 turns off");
  needs(settings.save.change_optimizer, "--change-optimizer", settings.save.resume, "--resume");
  needs(settings.save.every > 0, "--save-every", !settings.save.no_save, kFolder);
  if (settings.save.no_save && !settings.save.out.empty()) {
    throw InputError("--no-save keeps nothing, but --out names a folder. Give one.");
  }
  if (const size_t words = settings.data.files.size();
      !settings.data_weights.empty() && settings.data_weights.size() != words) {
    throw InputError("--data-weights has {}, but --data has {}. Give one for each. A pattern in quotes counts as one.",
                     plural(settings.data_weights.size(), "weight"), plural(words, "name"));
  }
  if (settings.length.steps && settings.length.epochs) {
    throw InputError("--steps and --epochs both set the run's length. Give one.");
  }
  if (dynamic && settings.sizes.most && settings.sizes.least > settings.sizes.most) {
    throw InputError("--min-batch-size {} is above --max-batch-size {}.", settings.sizes.least.value_or(0),
                     *settings.sizes.most);
  }
}

}  // namespace stagecoach
