#include "data/records/columns.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/strings.h"
#include "base/units.h"
#include "data/records/cell_value.h"
#include "text/unicode.h"
#include "text/value_json.h"

namespace stagecoach {
namespace {

Value member_of(const Value& container, std::string_view name) {
  if (container.is_list()) {
    const size_t index = parse_count(name).value_or(SIZE_MAX);
    return index < container.list().size() ? container.list()[index] : Value();
  }
  if (const Value& exact = container[name]; !exact.is_undefined() || name.empty() || !container.is_dict()) return exact;
  const std::string folded = Columns::fold(name);
  for (const auto& [key, value] : container.dict()) {
    if (key.is_string() && Columns::fold(key.string()) == folded) return value;
  }
  return {};
}

/// A key may itself hold dots.
Value value_at_path(const Value& container, std::string_view path) {
  if (Value whole = member_of(container, path); !whole.is_undefined()) return whole;
  for (size_t dot = path.find('.'); dot != std::string_view::npos; dot = path.find('.', dot + 1)) {
    const Value outer = member_of(container, path.substr(0, dot));
    if (outer.is_undefined()) continue;
    return value_at_path(outer.is_string() ? value_in_cell(outer.string()).value_or(Value()) : outer,
                         path.substr(dot + 1));
  }
  return {};
}

bool is_plain_name(std::string_view name) { return name.find_first_of(".|") == std::string_view::npos; }

}  // namespace

std::vector<std::string_view> Columns::known_keys() {
  return split(
      "text prompt completion messages conversations instruction input output history system tools functions "
      "chat_template_kwargs chosen rejected label weight mask loss_mask completion_mask image images videos audios "
      "tool_calls reasoning_content response context rejected_response rejected_messages kto_tag loss_weight "
      "sample_weight preferred_output non_preferred_output finish_reason reasoning",
      ' ');
}

Columns::Columns(const Reading& reading, const std::vector<std::string>& more_keys)
    : reading_(&reading), prompt_format_(reading.prompt_format) {
  const auto add_keys = [](std::set<std::string>& keys, std::string_view name) {
    for (std::string& key : keys_for(name)) keys.insert(std::move(key));
  };
  for (const auto& [role, name] : reading.columns) add_keys(named_, name);
  for (const std::string& name : prompt_format_.columns()) add_keys(named_, name);
  const bool has_prompt = is_mapped("prompt") || is_mapped("text") || is_mapped("messages") || is_mapped("query");
  if (has_prompt && !reading.prompt_format.empty()) {
    throw InputError("--prompt-format makes the prompt, so --columns may name only the completion and the system.");
  }
  wanted_ = named_;
  for (const std::string_view key : known_keys()) wanted_.emplace(key);
  for (const std::string& key : more_keys) add_keys(wanted_, key);
  for (const std::string& key : reading.ignored_keys) {
    if (!named_.contains(fold(key))) wanted_.erase(fold(key));
  }
}

std::string Columns::fold(std::string_view name) { return to_lower(strip_spaces(name)); }

std::vector<std::string> Columns::keys_for(std::string_view name) {
  std::vector<std::string> keys{fold(name)};
  if (is_plain_name(name)) return keys;
  for (const std::string_view path : split(name, '|')) {
    for (size_t end = 1; end <= path.size(); ++end) {
      if (end == path.size() || path[end] == '.') keys.push_back(fold(path.substr(0, end)));
    }
  }
  return keys;
}

bool Columns::was_seen(std::string_view name) const {
  return std::ranges::any_of(keys_for(name), [&](const std::string& key) { return seen_.contains(key); });
}

void Columns::use(std::string_view name) {
  for (std::string& key : keys_for(name)) used_.insert(std::move(key));
}

void Columns::sees(const std::string& name) {
  constexpr size_t kMostListed = 200;
  if ((seen_.size() < kMostListed || wants(name)) && seen_.insert(fold(name)).second) spellings_.push_back(name);
}

std::string Columns::name_of(const std::string& role) const {
  if (is_mapped(role)) return reading_->columns.at(role);
  return named_.contains(role) ? "" : role;
}

Value Columns::find(const Record& record, std::string_view name) const {
  Value found = member_of(record.fields, name);
  if (!found.is_undefined() || is_plain_name(name)) return found;
  for (const std::string_view path : split(name, '|')) {
    Value value = value_at_path(record.fields, path);
    if (value.is_absent()) continue;
    if (value != Value("")) return value;
    found = std::move(value);
  }
  return found;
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
    const Value value = find(record, name);
    if (!is_plain_name(name) && !found_inside_.contains(name)) {
      const auto has = [&](std::string_view path) { return !value_at_path(record.fields, path).is_undefined(); };
      if (std::ranges::any_of(split(name, '|'), has)) {
        found_inside_.insert(name);
      } else if (std::ranges::any_of(keys_for(name),
                                     [&](const std::string& key) { return find(record, key).truthy(); })) {
        throw InputError("--prompt-format names {{{}}}, but the record has no such key there.", name);
      }
    }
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
    // pandas writes its index under no name.
    if (only_unused && (name.empty() || used_.contains(fold(name)))) continue;
    names.push_back(names.size() < kMostShown ? fmt::format("{:.60}", to_json(name)) : "and more");
    if (names.size() > kMostShown) break;
  }
  return join(names, ", ");
}

}  // namespace stagecoach
