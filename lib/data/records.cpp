#include "data/records.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"
#include "base/strings.h"
#include "base/units.h"

namespace stagecoach {
namespace {

constexpr std::string_view kShapes =
    R"(Each line must be one object with "text", with "prompt" and "completion", or with "messages".)";

constexpr std::array kUnwrittenKeys{"tools", "tool_calls", "reasoning_content"};

/// Tables saved as JSON have every column in every row, with null where there is no value.
bool has(const Json& object, const char* key) { return object.contains(key) && !object[key].is_null(); }

std::string take_string(Json& object, const char* key, std::string_view where) {
  if (!object.contains(key)) throw InputError("{}: the key \"{}\" is missing.", where, key);
  Json& value = object[key];
  if (!value.is_string()) throw InputError("{}: \"{}\" must be a string, not {}.", where, key, value.type_name());
  return std::move(value.get_ref<std::string&>());
}

/// The published templates would write these into the text. To leave them out would train on another chat.
void refuse_unwritten_keys(const Json& object, std::string_view where) {
  for (const char* key : kUnwrittenKeys) {
    if (!has(object, key)) continue;
    const Json& value = object[key];
    if (value.is_string() ? value.get_ref<const std::string&>().empty() : value.empty()) continue;
    throw InputError(R"({}: "{}" is not supported. Write it into the "content" of a message.)", where, key);
  }
}

Chat take_chat(Json& record, const std::string& where) {
  Json& messages = record["messages"];
  if (!messages.is_array() || messages.empty()) {
    throw InputError(R"({}: "messages" must be a list of one or more objects with "role" and "content".)", where);
  }
  refuse_unwritten_keys(record, where);
  Chat chat;
  for (Json& message : messages) {
    const std::string place = fmt::format("{}, item {} of \"messages\"", where, chat.size() + 1);
    if (!message.is_object()) {
      throw InputError(R"({}: must be an object with "role" and "content", not {}.)", place, message.type_name());
    }
    refuse_unwritten_keys(message, place);
    std::string role = take_string(message, "role", place);
    if (role != "system" && role != "user" && role != "assistant") {
      throw InputError(R"({}: "role" is {:.40}. Use "system", "user" or "assistant".)", place, dump_json(role));
    }
    chat.push_back({std::move(role), take_string(message, "content", place)});
  }
  return chat;
}

Json parse_line(const Line& line, const std::string& where) {
  bool in_messages = false;
  const auto wanted = [&](size_t depth, std::string_view key) {
    const bool unwritten = std::ranges::count(kUnwrittenKeys, key) > 0;
    if (depth == 1) {
      in_messages = key == "messages";
      return in_messages || unwritten || key == "text" || key == "prompt" || key == "completion";
    }
    return in_messages && (depth == 2 || (depth == 3 && (unwritten || key == "role" || key == "content")));
  };
  try {
    return parse_json_parts(line.text, where, wanted);
  } catch (const InputError& error) {
    throw InputError("{} {}", error.what(), kShapes);
  }
}

}  // namespace

bool LineReader::has_more() {
  if (used_ < piece_.size()) return true;
  piece_.clear();
  used_ = 0;
  return reader_.read(piece_);
}

bool LineReader::read(Line& line) {
  while (has_more()) {
    line.number = ++lines_read_;
    line.text.clear();
    char ending = 0;
    while (ending == 0 && has_more()) {
      const std::string_view rest = std::string_view(piece_).substr(used_);
      const auto end = std::ranges::find_if(rest, [](char c) { return c == '\n' || c == '\r'; });
      line.text.append(rest.begin(), end);
      if (line.text.size() > kMostLineBytes) {
        throw InputError("{}: the line is longer than the limit of {}. Split it into several records.",
                         place_of(path_, line), format_bytes(kMostLineBytes));
      }
      if (end != rest.end()) ending = *end;
      used_ += static_cast<size_t>(end - rest.begin()) + (ending == 0 ? 0 : 1);
    }
    if (ending == '\r' && has_more() && piece_[used_] == '\n') ++used_;
    if (!trim(line.text).empty()) return true;
  }
  return false;
}

std::string place_of(const fs::path& path, const Line& line) {
  return fmt::format("{}, line {}", path.string(), line.number);
}

Record parse_record(const fs::path& path, const Line& line) {
  const std::string where = place_of(path, line);
  Json record = parse_line(line, where);
  if (!record.is_object()) throw InputError("{}: found a JSON {}. {}", where, record.type_name(), kShapes);
  if (has(record, "messages")) return take_chat(record, where);
  const int halves = (has(record, "prompt") ? 1 : 0) + (has(record, "completion") ? 1 : 0);
  if (halves == 2 || (halves == 1 && !has(record, "text"))) {
    std::string prompt = take_string(record, "prompt", where);
    return Completion{std::move(prompt), take_string(record, "completion", where)};
  }
  if (record.contains("text")) return Document{take_string(record, "text", where)};
  std::vector<std::string> keys;
  for (const auto& item : record.items()) keys.push_back(dump_json(item.key()));
  throw InputError("{}: the record has {:.200}. {}", where, keys.empty() ? "no keys" : join(keys, ", "), kShapes);
}

}  // namespace stagecoach
