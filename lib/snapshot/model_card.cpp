#include "snapshot/model_card.h"

#include <algorithm>

#include "base/strings.h"
#include "base/version.h"
#include "text/model_use.h"

namespace stagecoach {
namespace {

/// As a table's cell shows it, whatever it holds.
std::string code_span(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char byte) { return byte < ' ' || byte == '`' || byte == '|'; }, '_');
  return "`" + text + "`";
}

std::string card_row(std::string_view name, std::string_view value) {
  return fmt::format("| {} | {} |\n", name, value);
}

std::string front_matter(const RunState& state, bool adapter) {
  const std::string& use = state.options.at("task").front();
  const bool embeds = use == to_string(ModelUse::kEmbed);
  std::string yaml = fmt::format("---\nlibrary_name: {}\npipeline_tag: {}\n",
                                 adapter  ? "peft"
                                 : embeds ? "sentence-transformers"
                                          : "transformers",
                                 embeds                                  ? "sentence-similarity"
                                 : use == to_string(ModelUse::kClassify) ? "text-classification"
                                                                         : "text-generation");
  if (state.facts.contains("base") && !state.from_scratch) {
    yaml += fmt::format("base_model: \"{}\"\n", split(state.facts.at("base"), '@').front());
  }
  return yaml + "tags:\n- stagecoach\n---\n";
}

std::string origin_rows(const RunState& state) {
  std::string rows;
  if (state.facts.contains("base")) {
    rows +=
        card_row("base model", code_span(state.facts.at("base"))) + card_row("its commit", code_span(state.hub_commit));
  }
  rows += card_row("its config's hash", code_span(state.recipe.at(kConfigKey)));
  rows += card_row("its weights", code_span(state.recipe.at(kWeightsKey)));
  if (state.facts.contains("data")) rows += card_row("data", state.facts.at("data"));
  return rows + card_row("hash of its tokens", code_span(state.recipe.at("--data")));
}

std::string setting_rows(const RunState& state) {
  std::string rows;
  for (const auto& [flag, value] : state.recipe) {
    if (value != kNotGiven && flag != kWeightsKey && flag != kMethodKey && !is_recipe_hash(value)) {
      rows += card_row(code_span(flag), code_span(value));
    }
  }
  if (state.facts.contains("precision")) rows += card_row("`--precision`", code_span(state.facts.at("precision")));
  for (const SettingChange& change : state.changes) {
    rows += card_row(code_span(change.option), fmt::format("{} up to step {}", code_span(change.from), change.step));
  }
  return rows;
}

std::string result_rows(const RunState& state, const History& history, size_t step) {
  std::string rows = card_row("these weights", fmt::format("after step {} of {}", step, state.progress.step));
  for (const StepRecord& record : history) {
    if (record.step != 1 && record.step != step) continue;
    rows += card_row(fmt::format("training loss at step {}", record.step), fmt::format("{:.4f}", record.loss));
    if (record.step != step) continue;
    for (const Metric& metric : record.metrics) rows += card_row("its " + metric.label(), metric.shown());
    for (const Metric& metric : record.validation_metrics) {
      // A card may be passed on, so it names no file.
      if (!metric.is_of_source()) rows += card_row("its validation " + metric.label(), metric.shown());
    }
  }
  const ValidationLosses losses = validation_losses(state.initial_validation_loss, history);
  for (const auto& [at, loss] : losses) {
    if (at != 0 && at != step && at != losses.back().first) continue;
    rows += card_row(at == 0 ? "validation loss before training" : fmt::format("validation loss at step {}", at),
                     fmt::format("{:.4f}", loss));
  }
  return rows;
}

}  // namespace

std::string model_card(const RunState& state, const History& history, size_t step, bool adapter) {
  const std::string_view kind = adapter      ? "A LoRA adapter"
                                : state.lora ? "A model with a LoRA adapter merged in"
                                             : "A model";
  return fmt::format(
      "{}\n# {}\n\nTrained {}, with Stagecoach {}.\n\n| origin | |\n|---|---|\n{}\n| setting | |\n|---|---|\n{}\n"
      "| result | |\n|---|---|\n{}",
      front_matter(state, adapter), kind, state.recipe.at(kMethodKey), version(), origin_rows(state),
      setting_rows(state), result_rows(state, history, step));
}

}  // namespace stagecoach
