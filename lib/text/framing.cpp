#include "text/framing.h"

#include "base/error.h"
#include "base/json.h"
#include "base/publish.h"
#include "base/text_reader.h"
#include "text/value_json.h"

namespace stagecoach {

namespace {

constexpr std::string_view kFramingFile = "stagecoach.json";

Value read_record(const fs::path& folder) {
  const std::optional<fs::path> path = file_in(folder, kFramingFile);
  if (!path) return Value(Dict{});
  Value record = parse_value(read_text(*path, kMostJsonFileBytes), path->string());
  if (!record.is_dict()) throw InputError("{} must hold a JSON object.", path->string());
  return record;
}

std::vector<std::string> texts_in(const Value& list) {
  std::vector<std::string> texts;
  for (const Value& item : list.list()) texts.push_back(item.string());
  return texts;
}

Value list_of(const std::vector<std::string>& texts) { return Value(List(texts.begin(), texts.end())); }

}  // namespace

Framing Framing::read(const fs::path& folder) {
  const Value record = read_record(folder);
  Framing framing;
  const auto take = [&](const char* key, FunctionRef<void(const Value&)> store) {
    if (record[key].is_absent()) return;
    at_place(fmt::format("{}, \"{}\"", (folder / kFramingFile).string(), key), [&] { store(record[key]); });
  };
  take("task", [&](const Value& value) { framing.task = value.string(); });
  take("columns", [&](const Value& value) {
    for (const auto& [role, name] : value.dict()) framing.columns[role.string()] = name.string();
  });
  take("prompt_format", [&](const Value& value) { framing.prompt_format = value.string(); });
  take("chat", [&](const Value& value) { framing.chat = value.integer() != 0; });
  take("system", [&](const Value& value) { framing.system = value.string(); });
  take("chat_template_kwargs", [&](const Value& value) { framing.template_arguments = value.dict(); });
  take("labels", [&](const Value& value) { framing.labels = texts_in(value); });
  take("problem_type", [&](const Value& value) { framing.label_kind = kind_of_problem(value.string()); });
  take("answer_tokens", [&](const Value& value) { framing.answer_tokens = texts_in(value); });
  return framing;
}

void Framing::write(const fs::path& folder) const {
  if (task.empty()) return;
  const Dict own{{"task", task},
                 {"columns", Value(Dict(columns.begin(), columns.end()))},
                 {"prompt_format", prompt_format.empty() ? Value(nullptr) : prompt_format},
                 {"chat", chat ? Value(*chat) : nullptr},
                 {"system", system ? Value(*system) : nullptr},
                 {"chat_template_kwargs", Value(template_arguments)},
                 {"labels", labels.empty() ? Value(nullptr) : list_of(labels)},
                 {"answer_tokens", list_of(answer_tokens)}};
  Value record = read_record(folder);
  for (const auto& [key, value] : own) record = record.with(key.string(), value);
  record = record.with("problem_type", label_kind ? Value(problem_type(*label_kind)) : Value());
  publish_file(folder / kFramingFile, to_json(record, {.indent = "  ", .comma = ","}) + "\n");
}

}  // namespace stagecoach
