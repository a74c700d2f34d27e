#include "tasks/table.h"

#include <doctest/doctest.h>

#include <set>

#include "base/error.h"

namespace stagecoach::test {
namespace {

TEST_CASE("each kind of data has its task") {
  for (const DataKind kind : {DataKind::kText, DataKind::kExamples, DataKind::kPreferences}) {
    CHECK(choose_task([&] { return kind; }, {})->name() == to_string(kind));
  }
}

TEST_CASE("no two tasks share a name or an option") {
  std::set<std::string> names;
  for (const std::unique_ptr<Task>& task : all_tasks()) CHECK(names.emplace(task->name()).second);
  for (const Option& option : task_options()) CHECK(names.insert("--" + option.name).second);
}

TEST_CASE("a task takes its own options, and another's are checked and called idle") {
  const GivenOptions given{{"dpo-beta", {"0.5"}}};
  const std::unique_ptr<Task> task = choose_task([&] { return DataKind::kPreferences; }, given);
  CHECK(task->options().at(0).value() == "0.5");
  CHECK(idle_task_options(*task, given).empty());
  CHECK(idle_task_options(*choose_task([&] { return DataKind::kText; }, given), given).size() == 1);

  const std::vector<Option> options = task_options();
  const Option& beta = *std::ranges::find(options, "dpo-beta", &Option::name);
  CHECK_THROWS_AS(beta.take(Argument(beta.name, beta.form, {"0"})), InputError);
}

}  // namespace
}  // namespace stagecoach::test
