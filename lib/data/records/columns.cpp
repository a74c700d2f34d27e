#include "data/records/columns.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/strings.h"
#include "text/unicode.h"
#include "text/value_json.h"

namespace stagecoach {

std::vector<std::string_view> Columns::known_keys() {
  return split(
      "text prompt completion messages conversations instruction input output history system tools functions "
      "chat_template_kwargs chosen rejected label weight mask loss_mask completion_mask image images videos audios "
      "tool_calls reasoning_content response context rejected_response rejected_messages kto_tag loss_weight "
      "sample_weight",
      ' ');
}

Columns::Columns(const Reading& reading, const std::vector<std::string>& more_keys)
    : reading_(&reading), prompt_format_(reading.prompt_format) {
  for (const auto& [role, name] : reading.columns) named_.insert(fold(name));
  for (const std::string& name : prompt_format_.columns()) named_.insert(fold(name));
  const bool has_prompt = is_mapped("prompt") || is_mapped("text") || is_mapped("messages") || is_mapped("query");
  if (has_prompt && !reading.prompt_format.empty()) {
    throw InputError("--prompt-format makes the prompt, so --columns may name only the completion and the system.");
  }
  wanted_ = named_;
  for (const std::string_view key : known_keys()) wanted_.emplace(key);
  for (const std::string& key : more_keys) wanted_.insert(fold(key));
  for (const std::string& key : reading.ignored_keys) {
    if (!named_.contains(fold(key))) wanted_.erase(fold(key));
  }
}

std::string Columns::fold(std::string_view name) { return to_lower(strip_spaces(name)); }

void Columns::sees(const std::string& name) {
  constexpr size_t kMostListed = 200;
  if ((seen_.size() < kMostListed || wants(name)) && seen_.insert(fold(name)).second) spellings_.push_back(name);
}

std::string Columns::name_of(const std::string& role) const {
  if (is_mapped(role)) return reading_->columns.at(role);
  return named_.contains(role) ? "" : role;
}

const Value& Columns::find(const Record& record, std::string_view name) const {
  const Value& exact = record.fields[name];
  if (!exact.is_undefined() || name.empty()) return exact;
  const std::string folded = fold(name);
  for (const auto& [key, value] : record.fields.dict()) {
    if (fold(key.string()) == folded) return value;
  }
  return exact;
}

bool Columns::are_renamed() const {
  return !reading_->prompt_format.empty() || std::ranges::any_of(reading_->columns, [&](const auto& column) {
    return fold(column.second) != column.first;
  });
}

std::string Columns::fill(const PromptFormat& format, const Record& record) {
  return format.fill([&](const std::string& name) {
    if (!was_seen(name)) throw InputError("--prompt-format names {{{}}}, but the file has {}.", name, all());
    use(name);
    const Value& value = find(record, name);
    return value.is_absent() ? "" : value.is_string() ? value.string() : to_json(value);
  });
}

bool Columns::may_hold_answers(const Record& record) const {
  constexpr std::array kBookkeeping{"text", "",          "unnamed: 0", "id",       "index", "url",     "source",
                                    "date", "timestamp", "meta",       "metadata", "added", "created", "version"};
  return std::ranges::any_of(seen_, [&](const std::string& name) {
    const bool absent = !record.cells && wants(name) && find(record, name).is_absent();
    return !absent && std::ranges::count(kBookkeeping, name) == 0;
  });
}

std::string Columns::list(bool only_unused) const {
  constexpr size_t kMostShown = 30;
  std::vector<std::string> names;
  for (const std::string& name : spellings_) {
    if (only_unused && used_.contains(fold(name))) continue;
    names.push_back(names.size() < kMostShown ? fmt::format("{:.60}", to_json(name)) : "and more");
    if (names.size() > kMostShown) break;
  }
  return join(names, ", ");
}

}  // namespace stagecoach
