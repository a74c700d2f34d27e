#include "cli/config_file.h"

#include <algorithm>
#include <boost/program_options/parsers.hpp>

#include "base/error.h"
#include "base/strings.h"
#include "base/text_reader.h"
#include "cli/lookup.h"
#include "snapshot/run_folder.h"

namespace stagecoach {
namespace {

/// Text that was pasted from a web page has no-break spaces.
std::string_view trim_pasted(std::string_view text) {
  constexpr std::string_view kNoBreak = "\xc2\xa0";
  for (text = trim(text); text.starts_with(kNoBreak);) text = trim(text.substr(kNoBreak.size()));
  while (text.ends_with(kNoBreak)) text = trim(text.substr(0, text.size() - kNoBreak.size()));
  return text;
}

/// A config value without its quotes, or else without a comment after it. Free text, and the name of a file that is
/// there, may hold " #", so only quotes set a comment apart from them.
std::string bare_value(std::string_view value, const Option& option) {
  if (value.starts_with('"') || value.starts_with('\'')) {
    const size_t close = value.find(value[0], 1);
    const std::string_view rest = close == std::string_view::npos ? value : trim_pasted(value.substr(close + 1));
    if (rest.empty() || rest.starts_with('#')) return std::string(value.substr(1, close - 1));
  }
  if (option.form == "TEXT" || is_there(value)) return std::string(value);
  return std::string(trim_pasted(value.substr(0, std::min(value.find(" #"), value.find("\t#")))));
}

/// Boost's own reader of such files cuts a path at "#", keeps quotes, and names no line.
/// Returns the option's name. `options` are those that the line may name.
std::string add_config_line(const Command& command, const OptionsByName& options, std::string_view line,
                            GivenOptions& given) {
  const size_t equals = line.find('=');
  const std::string_view key = trim_pasted(line.substr(0, equals));
  std::string name = lower_case(equals == std::string_view::npos ? key.substr(0, key.find_first_of(" \t:")) : key);
  name.erase(0, name.find_first_not_of('-'));
  std::ranges::replace(name, '_', '-');

  if (!options.contains(name) || name == "config" || name == "help") {
    throw InputError("{}", unknown_option(command, "--" + name));
  }
  const Option& option = *options.at(name);
  if (equals == std::string_view::npos &&
      (!option.is_switch() || key.find_first_of(" \t:") != std::string_view::npos)) {
    throw InputError("write `{} = {}`.", name, option.is_switch() ? "true|false" : option.form);
  }
  const std::string value =
      equals == std::string_view::npos ? "true" : bare_value(trim_pasted(line.substr(equals + 1)), option);

  std::error_code ignored;
  if (option.is_switch()) {
    given.erase(name);
    if (Argument(name, "true|false|on|off|yes|no|1|0", {value}).choice() % 2 == 0) given[name];
  } else if (option.takes_many() && !option.form.ends_with(",...") && !value.empty() && !fs::exists(value, ignored)) {
    std::ranges::copy(boost::program_options::split_unix(value, " \t", "'\"", ""), std::back_inserter(given[name]));
  } else {
    if (!option.takes_many()) given[name].clear();
    given[name].push_back(value);
  }
  return name;
}

const Command& command_of_section(const std::vector<Command>& all, std::string_view line) {
  const std::string name = lower_case(trim_pasted(line.substr(1, line.find(']') - 1)));
  const auto found = std::ranges::find(all, name, &Command::name);
  if (found == all.end()) {
    throw InputError("there is no command {}. A section is named for one, as in [eval].", shell_quote(name));
  }
  return *found;
}

/// Whether the options at the top are those of a run. Its "model", "data" and "out" then mean something else to the
/// other commands.
bool describes_training(const GivenOptions& top, const OptionsByName& own, const OptionsByName& of_training) {
  if (top.contains("out") && is_run_folder(top.at("out").front())) return true;
  return std::ranges::any_of(
      top, [&](const auto& option) { return !own.contains(option.first) && of_training.contains(option.first); });
}

}  // namespace

ParsedOptions read_config(const Command& command, const std::vector<Command>& all, const std::string& path) {
  const OptionsByName own = options_of(command);
  OptionsByName of_any = own;
  for (const Command& other : all) of_any.merge(options_of(other));

  const std::string text = read_text(path, 16 * kMiB);
  // By their commands' names. The lines at the top have none.
  std::map<std::string, ParsedOptions> sections;
  const Command* section = nullptr;
  const auto add_line = [&](std::string_view line, const std::string& place) {
    if (line.starts_with('[')) {
      section = &command_of_section(all, line);
      return;
    }
    ParsedOptions& parsed = sections[section ? section->name : ""];
    const std::string name = section ? add_config_line(*section, options_of(*section), line, parsed.given)
                                     : add_config_line(command, of_any, line, parsed.given);
    parsed.places[name] = place;
  };
  size_t number = 0;
  for (const std::string_view raw : split(text, '\n')) {
    const std::string place = fmt::format("{}, line {}", path, ++number);
    for (const std::string_view piece : split(raw, '\r')) {
      const std::string_view line = trim_pasted(piece);
      if (!line.empty() && !line.starts_with('#') && !line.starts_with(';')) {
        at_place(place, [&] { add_line(line, place); });
      }
    }
  }

  const Command& train = *std::ranges::find(all, "train", &Command::name);
  ParsedOptions top = sections[""];
  if (command.share_training && (sections.contains("train") || describes_training(top.given, own, options_of(train)))) {
    top = overlay(train, std::move(top), sections["train"]);
    command.share_training(top.given);
  }
  std::erase_if(top.given, [&](const auto& option) { return !own.contains(option.first); });
  top.config = path;
  return overlay(command, std::move(top), sections[command.name]);
}

}  // namespace stagecoach
