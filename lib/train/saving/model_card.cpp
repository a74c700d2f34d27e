#include "train/saving/model_card.h"

#include "base/json.h"
#include "base/strings.h"
#include "base/units.h"
#include "base/version.h"
#include "train/saving/recipe.h"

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
  std::string yaml =
      fmt::format("---\nlibrary_name: {}\npipeline_tag: text-generation\n", adapter ? "peft" : "transformers");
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
    if (value != "not given" && flag != kWeightsKey && !value.starts_with("xxh3:")) {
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
    if (record.rewards && record.step == step) {
      rows += card_row("its reward margin and accuracy",
                       fmt::format("{:.3f}, {:.0f}%", record.rewards->margin, 100 * record.rewards->accuracy));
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
  const std::string_view objective =
      state.recipe.contains("--dpo-beta") ? "on preferences, by DPO" : "to predict tokens";
  return fmt::format(
      "{}\n# {}\n\nTrained {}, with Stagecoach {}.\n\n| origin | |\n|---|---|\n{}\n| setting | |\n|---|---|\n{}\n"
      "| result | |\n|---|---|\n{}",
      front_matter(state, adapter), kind, objective, version(), origin_rows(state), setting_rows(state),
      result_rows(state, history, step));
}

bool is_generated_card(std::string_view text) {
  const size_t signature = text.find(", with Stagecoach ");
  if (!text.starts_with("---\nlibrary_name: ") || signature == std::string_view::npos) return false;
  const std::vector<std::string_view> lines = split(text.substr(signature), '\n');
  return std::all_of(lines.begin() + 1, lines.end(),
                     [](std::string_view line) { return line.empty() || line[0] == '|'; });
}

std::optional<size_t> step_in_card(const fs::path& folder) {
  constexpr std::string_view kRow = "\n| these weights | after step ";
  for (const std::string_view name : {kSecondCardFile, kCardFile}) {
    const std::string card = file_in(folder, name) ? read_bytes(folder / name, kMostJsonFileBytes) : "";
    if (const size_t at = card.find(kRow); at != std::string::npos) {
      return parse_count(split(std::string_view(card).substr(at + kRow.size()), ' ').front());
    }
  }
  return std::nullopt;
}

std::string card_to_pass_on(std::string card, const ModelSource& source) {
  const bool merged = !source.merged.empty();
  if (merged) {
    card = replace_all(replace_all(card, "\nlibrary_name: peft\n", "\nlibrary_name: transformers\n"),
                       "\n# A LoRA adapter\n", "\n# A model with a LoRA adapter merged in\n");
  }
  const bool has_commit = card.find("\n| its commit | ") != std::string::npos;
  std::string base;
  if (const size_t at = card.find("\nbase_model: "); at != std::string::npos) {
    base = trim(std::string_view(card).substr(at, card.find('\n', at + 1) - at).substr(sizeof "base_model: "));
    std::erase_if(base, [](char byte) { return byte == '"' || byte == '\''; });
  }
  if (has_commit || (is_hub_id(base) && (!merged || !source.commit.empty()))) return card;
  std::vector<std::string> lines;
  for (const std::string_view line : split(card, '\n')) {
    const bool names_base =
        !base.empty() && (line.find("base_model:") != std::string_view::npos ||
                          (base.find('/') != std::string::npos && line.find(base) != std::string_view::npos));
    if (!names_base && !line.starts_with("| base model | `")) lines.emplace_back(line);
  }
  return join(lines, "\n");
}

}  // namespace stagecoach
