#include "base/json.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text_reader.h"

namespace stagecoach {
namespace {

/// Checked before parsing, because copying or printing a deeply nested value overflows the stack.
bool nests_too_deeply(std::string_view text) {
  size_t depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') {
      in_string = !in_string;
    } else if (in_string) {
      i += c == '\\' ? 1 : 0;
    } else if (c == '[' || c == '{') {
      if (++depth > kMostJsonDepth) return true;
    } else if ((c == ']' || c == '}') && depth > 0) {
      --depth;
    }
  }
  return false;
}

/// The parser's message without its error number and the text that it last read, which may be huge.
std::string explain(std::string_view message, bool one_line) {
  constexpr size_t kLongest = 200;
  message = message.substr(message.find("] ") + 2);
  for (const std::string_view prefix : {"parse error at ", one_line ? "line 1, " : ""}) {
    if (message.starts_with(prefix)) message.remove_prefix(prefix.size());
  }
  return std::string(message.substr(0, std::min(message.find("; last read"), kLongest)));
}

}  // namespace

void parse_json_with(std::string_view text, std::string_view where, FunctionRef<void()> parse) {
  if (nests_too_deeply(text)) throw InputError("{}: JSON nested deeper than the limit of {}.", where, kMostJsonDepth);
  try {
    parse();
  } catch (const Json::exception& error) {
    const bool one_line = text.find('\n') == std::string_view::npos;
    throw InputError("{}: not valid JSON ({}).", where, explain(error.what(), one_line));
  }
}

Json parse_json(std::string_view text, std::string_view where) {
  Json value;
  parse_json_with(text, where, [&] { value = Json::parse(text); });
  return value;
}

Json read_json_object(const fs::path& path) {
  Json value = parse_json(read_text(path, kMostJsonFileBytes), path.string());
  if (!value.is_object()) throw InputError("{} must hold a JSON object, not {}.", path.string(), value.type_name());
  return value;
}

std::string dump_json(const Json& value, int indent) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace stagecoach
