#include "cli/outputs.h"

#include "base/error.h"
#include "cli/lookup.h"
#include "data/data_files.h"

namespace stagecoach {

void require_distinct_outputs(const Command& command, const GivenOptions& given, const fs::path& config) {
  const auto options = options_of(command);
  std::vector<std::pair<std::string, fs::path>> inputs{{"config", config}};
  for (const auto& [name, values] : given) {
    const Option& option = *options.at(name);
    if (option.rules.writes || option.form.find("FILE") == std::string::npos) continue;
    for (const std::string& value : values) inputs.emplace_back(name, value);
    // A Megatron token file is read with its index.
    for (const std::string& value : values) inputs.emplace_back(name, fs::path(value).replace_extension(".idx"));
  }
  for (const auto& [name, values] : given) {
    std::error_code missing;
    if (!options.at(name)->rules.writes || fs::is_directory(values.front(), missing)) continue;
    for (const auto& [reader, path] : inputs) {
      if (lies_among_data(values.front(), path)) {
        throw InputError("--{} {} would lie among the files of --{} {}, and be read as data. Choose another place.",
                         name, values.front(), reader, path.string());
      }
      if (!fs::is_regular_file(values.front(), missing) || !fs::equivalent(values.front(), path, missing)) continue;
      throw InputError("--{} {} would overwrite the --{} file, {}. Choose another name.", name, values.front(), reader,
                       path.string());
    }
  }
}

}  // namespace stagecoach
