#include "tasks/table.h"

namespace stagecoach {

std::vector<std::unique_ptr<Task>> all_tasks() {
  std::vector<std::unique_ptr<Task>> tasks;
#define STAGECOACH_TASK(maker) tasks.push_back(maker());
#include "tasks/table.inc"
#undef STAGECOACH_TASK
  return tasks;
}

std::unique_ptr<Task> choose_task(DataKind kind, const GivenOptions& given) {
  for (std::unique_ptr<Task>& task : all_tasks()) {
    if (!task->accepts(kind, given)) continue;
    for (const TaskOption& own : task->options()) {
      const Option& option = own.option;
      if (given.contains(option.name)) option.take(Argument(option.name, option.form, given.at(option.name)));
    }
    return std::move(task);
  }
  throw Error("no task takes {}.", to_string(kind));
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
