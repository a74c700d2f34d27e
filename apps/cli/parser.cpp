#include "cli/parser.h"

#include <boost/program_options.hpp>

#include <algorithm>

#include "base/error.h"
#include "base/strings.h"
#include "cli/config_file.h"
#include "cli/lookup.h"
#include "cli/outputs.h"

namespace stagecoach {
namespace {

namespace po = boost::program_options;

[[noreturn]] void refuse_without_value(const Option& option) {
  throw InputError("--{} needs a value: {}.", option.name, option.form);
}

GivenOptions parse_command_line(const Command& command, const std::vector<std::string>& words) {
  const auto options = options_of(command);
  po::options_description description;
  for (const auto& [name, option] : options) {
    auto* value = po::value<std::vector<std::string>>();
    if (option->is_switch()) value->zero_tokens();
    if (option->takes_many()) value->multitoken();
    description.add_options()(name == "help" ? "help,h" : name.c_str(), value);
  }
  GivenOptions given;
  try {
    const int style = po::command_line_style::unix_style & ~po::command_line_style::allow_guessing;
    const po::parsed_options parsed = po::command_line_parser(words).options(description).style(style).run();
    for (const po::option& found : parsed.options) {
      const std::string& name = found.string_key.empty() ? command.positional : found.string_key;
      if (name.empty() || (found.string_key.empty() && given.contains(name) && !options.at(name)->takes_many())) {
        throw InputError("{} belongs to no option. Quote a value that has spaces.", shell_quote(found.value.at(0)));
      }
      if (!found.value.empty() && found.value[0].starts_with("--") && options.contains(found.value[0].substr(2))) {
        refuse_without_value(*options.at(name));
      }
      // The last of a repeated option wins, so that a script can append to a command.
      if (!options.at(name)->takes_many()) given[name].clear();
      std::ranges::copy(found.value, std::back_inserter(given[name]));
    }
  } catch (const po::unknown_option& error) {
    throw InputError("{}", unknown_option(command, error.get_option_name()));
  } catch (const po::invalid_syntax& error) {
    const auto option = options.find(error.get_option_name().erase(0, 2));
    if (option != options.end() && !option->second->is_switch()) refuse_without_value(*option->second);
    throw InputError("{}.", error.what());
  } catch (const po::error& error) {
    throw InputError("{}.", error.what());
  }
  return given;
}

}  // namespace

ParsedOptions overlay(const Command& command, ParsedOptions lower, const ParsedOptions& upper) {
  for (const auto& [name, option] : options_of(command)) {
    const std::string other(option->rules.alternative);
    if (upper.given.contains(name)) lower.given.erase(other);
    if (upper.given.contains(other)) lower.given.erase(name);
  }
  for (const auto& [name, values] : upper.given) {
    lower.given[name] = values;
    lower.places.erase(name);
  }
  for (const auto& [name, place] : upper.places) lower.places[name] = place;
  if (!upper.config.empty()) lower.config = upper.config;
  return lower;
}

ParsedOptions parse_options(const Command& command, const std::vector<Command>& all,
                            const std::vector<std::string>& words) {
  ParsedOptions typed{parse_command_line(command, words), {}, {}};
  const auto config = typed.given.extract("config");
  return config ? overlay(command, read_config(command, all, config.mapped().front()), typed) : typed;
}

void add_recalled(const Command& command, const RecalledOptions& recalled, ParsedOptions& parsed) {
  const auto options = options_of(command);
  ParsedOptions earlier;
  for (const auto& [name, values] : recalled.options) {
    const auto option = options.find(name);

    if (option == options.end() || option->second->is_switch() != values.empty()) {
      throw InputError("{} has an option that cannot be recalled, --{}. Use the release that began it.",
                       recalled.origin, name);
    }
    earlier.given[name] = values;
    earlier.places[name] = recalled.origin;
  }
  parsed = overlay(command, std::move(earlier), parsed);
}

void take_options(const Command& command, const ParsedOptions& parsed) {
  const auto options = options_of(command);
  for (const auto& [name, words] : parsed.given) {
    try {
      options.at(name)->take(Argument(name, options.at(name)->form, words));
    } catch (const InputError& error) {
      if (!parsed.places.contains(name)) throw;
      throw InputError("{}: {}", parsed.places.at(name), error.what());
    }
  }
  for (const auto& [name, option] : options) {
    if (!option->rules.required || parsed.given.contains(name)) continue;
    throw InputError("{} needs --{} {}. For example: {}", command.name, name, option->form, command.examples.front());
  }
  require_distinct_outputs(command, parsed.given, parsed.config);
}

}  // namespace stagecoach
