#pragma once

#include <functional>

#include "base/option.h"
#include "base/units.h"
#include "cluster/hosts.h"
#include "train/setup/recall.h"

namespace stagecoach {

struct Invocation {
  World& world;
  GivenOptions given;
  OptionsByName options;
  /// Since the process started.
  Stopwatch launch;

  /// The first step of a command that runs on every rank: sets the timeout, and compares the ranks' options.
  void join_ranks(const HostSettings& hosts) const;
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
  /// Options that the user need not repeat. Every rank calls it.
  std::function<RecalledOptions(World&, const GivenOptions&)> recall{};
  /// Rewrites the options in a `--config` file of `train`, as they are meant for this command.
  std::function<void(GivenOptions&)> share_training{};
  /// What `--ranks auto` means, if not one rank for each replica. Called after the options have been taken.
  std::function<size_t(World&, const GivenOptions&)> choose_ranks{};
};

Command train_command();
Command eval_command();
Command generate_command();
Command embed_command();
Command tokenize_command();
Command plan_command();
Command schedule_command();
Command status_command();
Command export_command();
Command download_command();
Command manual_command();

/// Each with `--config` and `--help` added, and `--ranks` if it runs on every rank.
std::vector<Command> all_commands();

}  // namespace stagecoach
