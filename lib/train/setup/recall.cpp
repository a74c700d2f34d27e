#include "train/setup/recall.h"

#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/strings.h"
#include "comm/collectives.h"
#include "formats/adapter_base.h"
#include "formats/adapter_config.h"
#include "snapshot/resume.h"
#include "text/builtin_templates.h"
#include "train/options.h"

namespace stagecoach {

namespace {

/// So that a resume finds the file from any folder.
std::string whole_path(const RunOption& option, const std::string& word) {
  if (std::ranges::count(split(option.form, '|'), word) > 0) return word;
  const bool names_file =
      option.name == "chat-template" ? !builtin_template(word) : option.rules.across_ranks == AcrossRanks::kOwnPath;
  return names_file && (is_there(word) || (option.form == "FILE..." && is_pattern(word))) ? fs::absolute(word).string()
                                                                                          : word;
}

std::optional<std::string> word_of(const GivenOptions& given, const char* name) {
  const auto found = given.find(name);
  return found == given.end() || found->second.front().empty() ? std::nullopt : std::optional(found->second.front());
}

RecalledOptions options_of_adapter(const fs::path& folder, const GivenOptions& given) {
  const AdapterConfig adapter(folder);
  GivenOptions options{{"lora-rank", {std::to_string(adapter.rank())}},
                       {"lora-alpha", {fmt::format("{}", adapter.alpha())}}};
  if (const std::vector<std::string> targets = adapter.targets(); !targets.empty()) {
    options["lora-targets"] = {join(targets, ",")};
  }
  if (!given.contains("model")) options["model"] = {find_base(folder)};
  return {options, "the adapter in " + folder.string()};
}

RecalledOptions find_recalled(const GivenOptions& given) {
  if (const auto out = word_of(given, "out"); out && given.contains("resume")) {
    if (RunState state = newest_state(*out); !state.options.empty()) {
      return {std::move(state.options), "the run in " + *out};
    }
  }
  const auto adapter = word_of(given, "lora-init");
  return adapter ? options_of_adapter(find_adapter(*adapter, Console(true).notes()), given) : RecalledOptions();
}

}  // namespace

GivenOptions options_to_recall(const Job& job) {
  const Settings& settings = job.settings();
  GivenOptions options;
  for (const RunOptionGroup& group : run_options()) {
    for (const RunOption& option : group.options) {
      const auto given = settings.given.find(option.name);
      if (given == settings.given.end() || (group.per_launch && option.recording.on_resume == OnResume::kFree)) {
        continue;
      }
      std::vector<std::string>& words = options[option.name];
      for (const std::string& word : given->second) words.push_back(whole_path(option, word));
    }
  }
  if (!settings.save.keep_best) options.erase("keep-best");
  if (!settings.validation.patience) options.erase("patience");

  const auto set = [&](const char* name, const auto& value) { options[name] = {fmt::format("{}", value)}; };
  const LearningRate rate = job.rate();
  set("precision", to_string(job.survey().engines.precision()));
  set("line-ends", settings.data.reading.plain_newlines ? "lf" : "keep");
  set("task", to_string(job.task().use()));
  set("seq-len", settings.data.seq_len);
  set("batch-size", job.request().sizes.batch_size);
  set("share-prefixes", settings.sizes.share_prefixes ? "on" : "off");
  set("head-slices", head_slices(settings.sizes, job.source().spec));
  const PieceRule& pieces = job.request().sizes.pieces;
  set("piece-tokens", pieces.cuts() ? std::to_string(pieces.tokens) : "off");
  set("lr", rate.peak);
  set("lr-schedule", to_string(rate.decay));
  set("warmup-steps", rate.warmup_steps);
  // Otherwise it is to follow a rate that a resume changes.
  if (settings.rate.least) set("min-lr", rate.least);
  if (settings.length.epochs) set("epochs", *settings.length.epochs);
  return options;
}

RecalledOptions recall_options(World& world, const GivenOptions& given) {
  std::vector<std::uint8_t> packed;
  if (world.is_root()) {
    const RecalledOptions found = find_recalled(given);
    packed = Json::to_cbor(Json::array({found.options, found.origin}));
  }
  broadcast_list(world, packed, {"the run's options"});
  const Json found = Json::from_cbor(packed);
  return {found[0].get<GivenOptions>(), found[1].get<std::string>()};
}

}  // namespace stagecoach
