#include "cli/lookup.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/strings.h"

namespace stagecoach {
namespace {

/// What other trainers call our options.
constexpr std::array<std::pair<std::string_view, std::string_view>, 10> kSynonyms{{
    {"--learning-rate", "--lr"},
    {"--output", "--out"},
    {"--output-dir", "--out"},
    {"--max-steps", "--steps"},
    {"--num-train-epochs", "--epochs"},
    {"--dataset", "--data"},
    {"--seq-length", "--seq-len"},
    {"--global-batch-size", "--batch-size"},
    {"--max-grad-norm", "--clip"},
    {"--max-new-tokens", "--max-tokens"},
}};

}  // namespace

OptionsByName options_of(const Command& command) {
  OptionsByName options;
  for (const OptionGroup& group : command.groups) {
    for (const Option& option : group.options) options[option.name] = &option;
  }
  return options;
}

std::string unknown_option(const Command& command, std::string_view flag) {
  if (command.on_every_rank && flag == "-n") {
    return fmt::format("{} has no option -n. Give the number of ranks with --ranks.", command.name);
  }
  std::vector<std::string> known;
  for (const auto& [name, option] : options_of(command)) known.push_back("--" + name);
  return fmt::format("{} has no option {}.{} `stagecoach {} --help` lists them.", command.name, flag,
                     suggestion(flag, known), command.name);
}

std::string suggestion(std::string_view word, const std::vector<std::string>& known) {
  const auto distance = [&](const std::string& name) {
    size_t least = word.size() > 4 && name.starts_with(word) ? 1 : edit_distance(word, name);
    for (const auto& [theirs, ours] : kSynonyms) {
      if (ours == name) least = std::min(least, edit_distance(word, theirs));
    }
    return least;
  };
  const auto nearest = std::ranges::min_element(known, {}, distance);
  return distance(*nearest) <= 2 ? fmt::format(" Did you mean {}?", *nearest) : "";
}

}  // namespace stagecoach
