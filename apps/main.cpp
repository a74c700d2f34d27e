#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include "base/machine.h"
#include "base/signals.h"
#include "base/strings.h"
#include "base/terminal.h"
#include "base/version.h"
#include "cli/help.h"
#include "cli/lookup.h"
#include "cli/output.h"
#include "cli/parser.h"
#include "cli/ranks_option.h"
#include "cluster/agreement.h"
#include "comm/launcher.h"
#include "comm/starter.h"
#include "hub/hub.h"
#include "kernels/cpu.h"

namespace stagecoach {
namespace {

/// OpenBLAS picks its kernel as it loads, and takes a slow one for a CPU newer than itself.
/// The only cure is to start again with the right one named.
void restart_with_better_blas(char** argv) {
  const std::optional<std::string> better = better_blas_kernel();
  if (!better || environment("OPENBLAS_CORETYPE")) return;
  setenv("OPENBLAS_CORETYPE", better->c_str(), 1);
  // Under OMP_PROC_BIND, OpenMP has bound this thread to one core by now, and the new program would get only that one.
  if (threads_are_bound()) unbind_threads(1);
  std::error_code unreadable;
  execv(fs::read_symlink("/proc/self/exe", unreadable).c_str(), argv);
}

/// Returns the exit status.
int dispatch(World& world, std::vector<std::string> words, Stopwatch launch) {
  const std::vector<Command> commands = all_commands();
  const auto show = [&](const std::string& text) {
    print(world.is_root() ? text : "");
    return 0;
  };
  if (words.empty()) throw InputError("name a command.\n\n{}", overview_help(commands));
  if (words[0] == "--version") return show(fmt::format("stagecoach {}\n", version()));
  if (words[0] == "help" || words[0] == "--help" || words[0] == "-h") {
    if (words.size() == 1) return show(overview_help(commands));
    words = {words[1], "--help"};
  }

  const auto command = std::ranges::find(commands, words[0], &Command::name);
  if (command == commands.end()) {
    std::vector<std::string> names;
    std::ranges::transform(commands, std::back_inserter(names), &Command::name);
    throw InputError("there is no command {}.{} The commands are {}.", shell_quote(words[0]),
                     suggestion(words[0], names), join(names, ", "));
  }
  ParsedOptions parsed = parse_options(*command, commands, {words.begin() + 1, words.end()});
  if (parsed.given.contains("help")) return show(command_help(*command));
  if (command->on_every_rank) require_joined_ranks(world.size());
  if (command->recall) add_recalled(*command, command->recall(world, parsed.given), parsed);
  take_options(*command, parsed);
  try {
    if (const size_t ranks = ranks_to_start(*command, world, parsed.given); ranks > 1) {
      return run_ranks(
          ranks, words,
          parsed.given.contains("chat") && !parsed.given.contains("prompt") && !parsed.given.contains("data"));
    }
    if (command->on_every_rank || world.is_root()) command->run({world, parsed.given, options_of(*command), launch});
  } catch (const MissingFile& error) {
    throw InputError("{}{}", error.what(), doubt_of_absence(error.path));
  }
  return 0;
}

}  // namespace

void Invocation::join_ranks(const HostSettings& hosts) const {
  world.set_timeout(hosts.timeout_seconds);
  require_same_options(world, given, options);
}

std::vector<Command> all_commands() {
  std::vector<Command> commands{train_command(),  eval_command(),     generate_command(), embed_command(),
                                status_command(), tokenize_command(), plan_command(),     schedule_command(),
                                export_command(), download_command(), manual_command()};
  for (Command& command : commands) {
    // The parser deals with these two itself.
    command.groups.push_back(
        {"General",
         {{"config",
           "FILE",
           "Read options from lines of `name = value`. Those after a line such as `[eval]` are for that command alone. "
           "A TEXT value needs quotes if a # comment follows it. The command line wins.",
           {}},
          {"help", "", "List the options.", {}}}});
    std::vector<Option>& general = command.groups.back().options;
    if (command.on_every_rank) general.insert(general.begin(), ranks_option(command));
  }
  return commands;
}

}  // namespace stagecoach

int main(int argc, char** argv) {
  using namespace stagecoach;
  try {
    const Stopwatch launch;
    restart_with_better_blas(argv);
    prepare_mpi();
    handle_signals();
    // A file past its size limit is then a failed write, which is reported.
    std::signal(SIGXFSZ, SIG_IGN);
    int status = 0;
    {
      World world;
      if (world.is_root()) tell_starter(OnStop::kEnds);
      world.guard([&] { status = dispatch(world, words_of({argv + 1, argv + argc}), launch); });
    }
    end_by_deferred_signal();
    return status;
  } catch (const std::exception& error) {
    print_error(error.what());
    return exit_status(error);
  }
}
