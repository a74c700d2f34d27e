#include "tasks/table.h"

namespace stagecoach {

std::vector<std::unique_ptr<Task>> all_tasks() {
  std::vector<std::unique_ptr<Task>> tasks;
#define STAGECOACH_TASK(maker) tasks.push_back(maker());
#include "tasks/table.inc"
#undef STAGECOACH_TASK
  return tasks;
}

std::unique_ptr<Task> task_asked_for(const GivenOptions& given) {
  std::unique_ptr<Task> asked;
  for (std::unique_ptr<Task>& task : all_tasks()) {
    if (!given.contains(std::string(task->asked_by()))) continue;
    if (asked) throw InputError("--{} and --{} each say what to learn. Give one.", asked->asked_by(), task->asked_by());
    asked = std::move(task);
  }
  return asked;
}

std::unique_ptr<Task> choose_task(FunctionRef<DataKind()> find_kind, const GivenOptions& given) {
  std::unique_ptr<Task> chosen = task_asked_for(given);
  if (!chosen) {
    const DataKind kind = find_kind();
    std::vector<std::unique_ptr<Task>> tasks = all_tasks();
    const auto found =
        std::ranges::find_if(tasks, [&](const std::unique_ptr<Task>& one) { return one->accepts(kind); });
    if (found == tasks.end()) throw Error("no task takes {}.", to_string(kind));
    chosen = std::move(*found);
  }
  for (const TaskOption& own : chosen->options()) {
    const Option& option = own.option;
    if (given.contains(option.name)) option.take(Argument(option.name, option.form, given.at(option.name)));
  }
  return chosen;
}

std::vector<Option> task_options() {
  std::vector<Option> options;
  for (std::unique_ptr<Task>& made : all_tasks()) {
    const std::shared_ptr<Task> task = std::move(made);
    for (const TaskOption& own : task->options()) {
      options.push_back(own.option);
      options.back().take = [task, take = own.option.take](Arg argument) { take(argument); };
    }
  }
  return options;
}

std::vector<std::string> idle_task_options(const Task& running, const GivenOptions& given) {
  std::vector<std::string> warnings;
  for (const std::unique_ptr<Task>& task : all_tasks()) {
    for (const TaskOption& own : task->options()) {
      if (task->name() == running.name() || !given.contains(own.option.name)) continue;
      warnings.push_back(fmt::format("--{} does nothing without {}.", own.option.name, own.needs));
    }
  }
  return warnings;
}

}  // namespace stagecoach
