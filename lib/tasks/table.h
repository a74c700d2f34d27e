#pragma once

#include "tasks/task.h"

namespace stagecoach {

#define STAGECOACH_TASK(maker) std::unique_ptr<Task> maker();
#include "tasks/table.inc"
#undef STAGECOACH_TASK

/// A new one of each, in the table's order.
std::vector<std::unique_ptr<Task>> all_tasks();

/// Null unless an option asks for a task.
std::unique_ptr<Task> task_asked_for(const GivenOptions& given);

/// That task, or else the one for the kind of data, with its options taken from `given`.
std::unique_ptr<Task> choose_task(FunctionRef<DataKind()> find_kind, const GivenOptions& given);

/// Every task's options, for a command line. Taking one only checks its value.
std::vector<Option> task_options();

/// A warning for each option in `given` that belongs to another task than `running`.
std::vector<std::string> idle_task_options(const Task& running, const GivenOptions& given);

}  // namespace stagecoach
