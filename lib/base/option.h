#pragma once

#include <functional>
#include <map>

#include "base/argument.h"

namespace stagecoach {

/// Options as the user spelled them, by name.
using GivenOptions = std::map<std::string, std::vector<std::string>>;

/// What must agree between the command lines of a job's ranks.
enum class AcrossRanks : std::uint8_t {
  kSame,
  /// It names a file, which each host may keep in another place.
  kOwnPath,
  /// Each rank may have its own value, or none.
  kOwnValue,
};

struct OptionRules {
  bool required = false;
  /// Its value names a file that the command writes. Otherwise a FILE in its form is one that the command reads.
  bool writes = false;
  AcrossRanks across_ranks = AcrossRanks::kSame;
  /// Another way to say the same. On the command line, either overrides both in a config file.
  std::string_view alternative{};
};

/// The parser, `--help`, the manual page and the completion all read this.
struct Option {
  std::string name;
  /// The value's name, such as "N" or "on|off". Empty for a switch. Several values if it ends in "...".
  std::string form;
  std::string help;
  std::function<void(const Argument&)> take;
  OptionRules rules{};

  bool is_switch() const { return form.empty(); }
  bool takes_many() const { return form.ends_with("..."); }
};

struct OptionGroup {
  std::string title;
  std::vector<Option> options;
};

using OptionsByName = std::map<std::string, const Option*>;

/// An option that names a file to write.
Option output_option(std::string name, std::string form, std::string help, fs::path& path);

/// The options as they would be typed in a shell.
std::string shell_words(const GivenOptions& options);

}  // namespace stagecoach
