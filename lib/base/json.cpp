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

/// Takes the parser's events. Its own filter looks through a whole list again for each item that it drops.
class PartBuilder {
 public:
  PartBuilder(Json& root, JsonFilter wanted) : root_(root), wanted_(wanted) {}

  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(Json::number_integer_t value) { return add(value); }
  bool number_unsigned(Json::number_unsigned_t value) { return add(value); }
  bool number_float(Json::number_float_t value, const std::string& /*text*/) { return add(value); }
  bool string(std::string& value) { return add(std::move(value)); }
  bool binary(Json::binary_t& /*value*/) { return add(nullptr); }
  bool start_object(size_t /*size*/) { return open(Json::value_t::object); }
  bool start_array(size_t /*size*/) { return open(Json::value_t::array); }
  bool end_object() { return end_array(); }
  bool end_array() {
    open_.pop_back();
    return true;
  }
  bool key(std::string& name) {
    key_ = name;
    return true;
  }
  template <typename Exception>
  bool parse_error(size_t /*offset*/, const std::string& /*token*/, const Exception& error) {
    throw error;
  }

 private:
  /// Where the next value goes: nowhere, if it is not wanted.
  Json* next_place() {
    constexpr size_t kMostUnwantedKeys = 64;
    if (open_.empty()) return &root_;
    Json* parent = open_.back();
    if (parent == nullptr) return nullptr;
    const bool wanted = wanted_(open_.size(), parent->is_object() ? std::string_view(key_) : "");
    if (!wanted && parent->size() >= (parent->is_object() ? kMostUnwantedKeys : 1)) return nullptr;
    Json& place = parent->is_object() ? (*parent)[key_] : parent->emplace_back();
    return wanted ? &place : nullptr;
  }

  template <typename Value>
  bool add(Value&& value) {
    if (Json* place = next_place()) *place = std::forward<Value>(value);
    return true;
  }

  bool open(Json::value_t type) {
    Json* place = open_.emplace_back(next_place());
    if (place) *place = Json(type);
    return true;
  }

  Json& root_;
  JsonFilter wanted_;
  std::vector<Json*> open_;
  std::string key_;
};

Json parse_with(std::string_view text, std::string_view where, FunctionRef<Json()> parse) {
  if (nests_too_deeply(text)) throw InputError("{}: JSON nested deeper than the limit of {}.", where, kMostJsonDepth);
  try {
    return parse();
  } catch (const Json::exception& error) {
    const bool one_line = text.find('\n') == std::string_view::npos;
    throw InputError("{}: not valid JSON ({}).", where, explain(error.what(), one_line));
  }
}

}  // namespace

Json parse_json(std::string_view text, std::string_view where) {
  return parse_with(text, where, [&] { return Json::parse(text); });
}

Json parse_json_parts(std::string_view text, std::string_view where, JsonFilter wanted) {
  return parse_with(text, where, [&] {
    Json root;
    PartBuilder builder(root, wanted);
    Json::sax_parse(text, &builder);
    return root;
  });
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
