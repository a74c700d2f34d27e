#pragma once

#include <functional>

#include "base/units.h"
#include "cli/argument.h"
#include "train/settings.h"

namespace stagecoach {

/// Each option is declared once. The parser, `--help`, the manual page and the completion all read this.
struct Option {
  std::string name;
  /// The value's name, such as "N" or "on|off". Empty for a switch. Several values if it ends in "...".
  std::string form;
  std::string help;
  std::function<void(const Argument&)> take;
  bool required = false;
  /// Its value names a file that the command writes. Otherwise a FILE in `form` is one that it reads.
  bool writes = false;

  bool is_switch() const { return form.empty(); }
  bool takes_many() const { return form.ends_with("..."); }
};

/// An option that names a file to write.
inline Option output_option(std::string name, std::string form, std::string help, fs::path& path) {
  return {std::move(name), std::move(form), std::move(help), [&path](Arg a) { path = a.text(); }, false, true};
}

struct OptionGroup {
  std::string title;
  std::vector<Option> options;
};

struct Invocation {
  World& world;
  GivenOptions given;
  /// Since the process started.
  Stopwatch launch;
};

struct Command {
  std::string name;
  std::string summary;
  std::vector<std::string> examples;
  std::vector<OptionGroup> groups;
  /// Called after the options have been taken.
  std::function<void(const Invocation&)> run;
  /// Otherwise only rank 0 runs it.
  bool on_every_rank = false;
  /// The option that a word without a flag stands for, if any.
  std::string positional{};
};

Command train_command();
Command eval_command();
Command generate_command();
Command tokenize_command();
Command plan_command();
Command schedule_command();
Command export_command();
Command download_command();
Command manual_command();

/// Each with `--config` and `--help` added.
std::vector<Command> all_commands();

}  // namespace stagecoach
