#pragma once

#include <map>

#include "base/option.h"
#include "cluster/hosts.h"
#include "data/dataset.h"
#include "formats/model_settings.h"
#include "infer/inference_settings.h"
#include "optim/learning_rate.h"
#include "plan/request.h"
#include "report/report_files.h"
#include "runtime/batch_loader.h"
#include "snapshot/save_settings.h"
#include "text/chat_template.h"

namespace stagecoach {

enum class DynamicBatching { kOff, kMicro, kGlobal };

constexpr std::string_view to_string(DynamicBatching mode) {
  return mode == DynamicBatching::kOff ? "off" : mode == DynamicBatching::kMicro ? "micro" : "global";
}

struct ValidationSettings {
  std::vector<fs::path> files;
  std::string sheet;
  /// A share of the data, or from 1 up a count.
  std::optional<double> split;
  std::optional<size_t> every;
  std::optional<size_t> patience;
  /// The run already chooses its weights or its end by this data, and goes on so however little it is.
  bool accepted = false;

  bool wanted() const { return !files.empty() || split; }
  /// Its files and how they are read, where `training` says how those of `--data` are.
  DataOptions options(DataOptions training) const;
};

struct LengthSettings {
  std::optional<size_t> steps{};
  std::optional<size_t> epochs{};
};

struct SizeSettings {
  std::optional<size_t> batch_size;
  std::optional<size_t> microbatch_size;
  size_t replicas = 1;
  DynamicBatching dynamic = DynamicBatching::kOff;
  /// Of the size that is adapted.
  std::optional<size_t> least;
  std::optional<size_t> most;
  bool share_prefixes = true;
  std::optional<size_t> head_slices{};
  /// 0 for `off`.
  std::optional<size_t> piece_tokens{};
};

struct RateSettings {
  std::optional<double> peak;
  std::optional<double> least;
  std::optional<Decay> decay;
  std::optional<size_t> warmup_steps;
};

/// What the user asked for, in the shares that the parts of a run are handed. `Job` fills in the defaults that depend
/// on the model or the data.
struct Settings {
  ModelSettings model;
  DataOptions data{.reading = {.clock = local_clock()}};
  /// Empty, or one for each word of `--data`.
  std::vector<double> data_weights;
  ValidationSettings validation;
  bool shuffle = true;
  std::uint64_t seed = 0;
  size_t preview = 2;

  LengthSettings length;
  SizeSettings sizes;
  RateSettings rate;
  OptimizerSettings optimizer;
  double dropout = 0;

  /// Its `schedule` may still be a file's path.
  PlanChoices choices;
  HostSettings hosts;

  SaveSettings save;
  std::optional<double> time_limit_seconds;
  ReportPaths reports;
  /// As `InferenceSettings::labels`.
  std::string labels = "auto";

  /// A task takes its own options from these.
  GivenOptions given;

  /// Each example has a dropout mask of its own, so none can then use another's results.
  bool shares_prefixes() const { return sizes.share_prefixes && dropout == 0; }
  SampleOrder order() const { return {shuffle, seed}; }
  WorkerSettings worker() const { return {optimizer, dropout, seed}; }
  InferenceSettings inference() const {
    return {model,  data,
            hosts,  sizes.batch_size,
            labels, given.contains("replicas") ? std::optional(sizes.replicas) : std::nullopt};
  }
};

/// Throws an `InputError` for options that contradict each other, or that need another.
void check_combination(const Settings& settings);

}  // namespace stagecoach
