#include "formats/card_file.h"
#include "base/strings.h"

namespace stagecoach {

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
