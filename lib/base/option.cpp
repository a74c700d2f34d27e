#include "base/option.h"
#include "base/strings.h"

namespace stagecoach {

Option output_option(std::string name, std::string form, std::string help, fs::path& path) {
  return {std::move(name), std::move(form), std::move(help), [&path](Arg a) { path = a.text(); }, {.writes = true}};
}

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

}  // namespace stagecoach
