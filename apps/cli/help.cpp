#include "cli/help.h"

#include <fmt/core.h>
#include <boost/algorithm/string/replace.hpp>
#include <boost/program_options.hpp>

#include <algorithm>
#include <sstream>

#include "base/strings.h"
#include "base/version.h"
#include "model/architectures/presets.h"

namespace stagecoach {
namespace {

using boost::algorithm::replace_all_copy;

constexpr std::string_view kPurpose = "trains and fine-tunes transformer language models on CPU clusters";
constexpr std::string_view kExitStatus = "0 when done, 2 for bad options or input, 1 for any other failure.";

std::string flag_and_form(const Option& option) {
  return "--" + option.name + (option.is_switch() ? "" : " " + option.form);
}
std::string full_help(const Option& option) { return option.help + (option.rules.required ? " Required." : ""); }

/// The first command with a group just like this one, so that a reference lists it once.
const Command& first_with(const std::vector<Command>& commands, const OptionGroup& group) {
  return *std::ranges::find_if(commands, [&](const Command& command) {
    return std::ranges::any_of(command.groups, [&](const OptionGroup& other) {
      return other.title == group.title &&
             std::ranges::equal(other.options, group.options, {}, &Option::help, &Option::help);
    });
  });
}

std::string roff(const std::string& text) {
  return "\\&" + replace_all_copy(replace_all_copy(text, "\\", "\\e"), "-", "\\-");
}

/// What completes an option's value: the lower-case words in its form, and files or presets where it names them.
std::string completion_of(const Option& option) {
  std::vector<std::string> words;
  bool files = false;
  for (const std::string_view part : split(option.form, '|')) {
    files |= part.starts_with("FILE") || part.starts_with("DIR");
    if (lower_case(part) == part) words.emplace_back(part);
    if (part == "PRESET") words.push_back(join(preset_names(), " "));
  }
  return fmt::format("words='{}'{}", join(words, " "), files ? "; files=-f" : "");
}

}  // namespace

std::string overview_help(const std::vector<Command>& commands) {
  std::string text =
      fmt::format("Stagecoach {}.\n\nUsage: [mpirun -n RANKS] stagecoach COMMAND [OPTIONS]\n\n", kPurpose);
  for (const Command& command : commands) text += fmt::format("  {:<10}{}\n", command.name, command.summary);
  text += "\nExamples:\n";
  for (const std::string& example : commands.front().examples) text += "  " + example + "\n";
  return text +
         fmt::format(
             "\n`stagecoach COMMAND --help` lists a command's options, and `stagecoach --version` gives the version.\n"
             "Exit status: {}\n",
             kExitStatus);
}

std::string command_help(const Command& command) {
  namespace po = boost::program_options;
  constexpr unsigned kColumns = 110;
  po::options_description all(kColumns, 70);
  for (const OptionGroup& group : command.groups) {
    po::options_description description(group.title, kColumns, 70);
    for (const Option& option : group.options) {
      auto* value = po::value<std::string>()->value_name(option.form);
      description.add_options()(option.name.c_str(), option.is_switch() ? value->zero_tokens() : value,
                                full_help(option).c_str());
    }
    all.add(description);
  }
  std::ostringstream text;
  text << "Usage: stagecoach " << command.name << " [OPTIONS]\n\n" << command.summary << "\n\nExamples:\n";
  for (const std::string& example : command.examples) text << "  " << example << "\n";
  text << all;
  return text.str();
}

std::string manual_page(const std::vector<Command>& commands) {
  std::string text = fmt::format(
      ".TH STAGECOACH 1 \"\" \"Stagecoach {}\"\n.SH NAME\nstagecoach \\- {}\n.SH SYNOPSIS\n"
      "[\\fBmpirun \\-n\\fR \\fIRANKS\\fR] \\fBstagecoach\\fR \\fICOMMAND\\fR [\\fIOPTIONS\\fR]\n",
      version(), kPurpose);
  for (const Command& command : commands) {
    text += fmt::format(".SH \"stagecoach {}\"\n{}\n", command.name, roff(command.summary));
    for (const std::string& example : command.examples) text += ".IP\n" + roff(example) + "\n";
    for (const OptionGroup& group : command.groups) {
      text += ".SS " + group.title + "\n";
      if (const Command& first = first_with(commands, group); &first != &command) {
        text += "As for " + first.name + ".\n";
        continue;
      }
      for (const Option& option : group.options) {
        text += fmt::format(".TP\n\\fB{}\\fR\n{}\n", roff(flag_and_form(option)), roff(full_help(option)));
      }
    }
  }
  return text + fmt::format(".SH \"EXIT STATUS\"\n{}\n.SH \"SEE ALSO\"\n.BR mpirun (1)\n", kExitStatus);
}

std::string bash_completion(const std::vector<Command>& commands) {
  std::string names;
  std::string values;
  std::string flags;
  for (const Command& command : commands) {
    names += command.name + " ";
    flags += fmt::format("    {}:*) words='", command.name);
    for (const OptionGroup& group : command.groups) {
      for (const Option& option : group.options) {
        flags += "--" + option.name + " ";
        if (!option.is_switch()) {
          values += fmt::format("    {}:--{}) {} ;;\n", command.name, option.name, completion_of(option));
        }
      }
    }
    flags += "' ;;\n";
  }
  return fmt::format(R"(_stagecoach() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} words='' files='' command=${{COMP_WORDS[1]}}
  ((COMP_CWORD > 1)) || command=''
  case "$command:${{COMP_WORDS[COMP_CWORD - 1]}}" in
    :*) words='{}--help --version' ;;
{}{}  esac
  mapfile -t COMPREPLY < <(compgen $files -W "$words" -- "$word")
}}
complete -o filenames -o default -F _stagecoach stagecoach
)",
                     names, values, flags);
}

std::string markdown_reference(const std::vector<Command>& commands) {
  std::string text = fmt::format(
      "# Commands and options\n\nThis page is the output of `stagecoach manual --format markdown`.\n\nExit status: "
      "{}\n",
      kExitStatus);
  for (const Command& command : commands) {
    text += fmt::format("\n## `stagecoach {}`\n\n{}\n\n", command.name, command.summary);
    for (const std::string& example : command.examples) text += "    " + example + "\n";
    for (const OptionGroup& group : command.groups) {
      if (const Command& first = first_with(commands, group); &first != &command) {
        text += fmt::format("\n**{}**: as for `{}`.\n", group.title, first.name);
        continue;
      }
      text += fmt::format("\n| {} | |\n|---|---|\n", group.title);
      for (const Option& option : group.options) {
        text += fmt::format("| `{}` | {} |\n", replace_all_copy(flag_and_form(option), "|", "\\|"), full_help(option));
      }
    }
  }
  return text;
}

}  // namespace stagecoach
