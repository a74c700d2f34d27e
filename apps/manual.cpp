#include <array>

#include "cli/help.h"
#include "cli/output.h"

namespace stagecoach {

Command manual_command() {
  const auto format = std::make_shared<size_t>();
  return {.name = "manual",
          .summary = "Print the manual page, the bash completion or the reference in docs/.",
          .examples = {"stagecoach manual --format man | man -l -"},
          .groups = {{"Options",
                      {{"format", "man|bash|markdown", "Default: man.", [format](Arg a) { *format = a.choice(); }}}}},
          .run = [format](const Invocation&) {
            print(std::array{manual_page, bash_completion, markdown_reference}[*format](all_commands()));
          }};
}

}  // namespace stagecoach
