#include "text/value_json.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "base/json.h"

namespace stagecoach {
namespace {

/// Takes the parser's events.
class ValueBuilder {
 public:
  explicit ValueBuilder(FunctionRef<bool(const std::string&)> wanted) : wanted_(wanted) {}

  Value take() { return std::move(root_); }

  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(std::int64_t value) { return add(value); }
  bool number_unsigned(std::uint64_t value) {
    return value <= INT64_MAX ? add(value) : number_float(ratio(value, 1), std::to_string(value));
  }
  bool number_float(double value, const std::string& text) {
    const bool whole = text.find_first_of(".eE") == std::string::npos;

    return add(whole ? Value(text, Value::Flavour::kJsonText) : Value(value));
  }
  bool string(std::string& value) { return add(skipping() ? Value() : Value(std::move(value))); }
  bool binary(Json::binary_t& /*value*/) { return add(nullptr); }
  bool start_object(size_t /*size*/) { return open(true); }
  bool start_array(size_t /*size*/) { return open(false); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }
  bool key(std::string& name) {
    if (skipped_depth_ > 0) return true;
    open_.back().key = open_.size() > 1 || wanted_(name) ? Value(name) : Value();
    return true;
  }
  template <typename Exception>
  bool parse_error(size_t /*offset*/, const std::string& /*token*/, const Exception& error) {
    throw error;
  }

 private:
  struct Open {
    bool is_object;
    /// Undefined if its member is not wanted.
    Value key{};
    List items{};
    Dict members{};
  };

  bool skipping() const { return !open_.empty() && open_.back().is_object && open_.back().key.is_undefined(); }

  bool add(Value value) {
    if (skipping()) return true;
    if (++count_ > kMostJsonValues) throw InputError("it has more than the limit of {} values.", kMostJsonValues);
    if (open_.empty()) {
      root_ = std::move(value);
    } else if (!open_.back().is_object) {
      open_.back().items.push_back(std::move(value));
    } else {
      set_member(open_.back().members, open_.back().key, std::move(value));
    }
    return true;
  }

  bool open(bool is_object) {
    skipping() ? void(++skipped_depth_) : open_.push_back({is_object});
    return true;
  }

  bool close() {
    if (skipped_depth_ > 0) {
      --skipped_depth_;
      return true;
    }
    Open last = std::move(open_.back());
    open_.pop_back();
    return add(last.is_object ? Value(std::move(last.members)) : Value(std::move(last.items)));
  }

  FunctionRef<bool(const std::string&)> wanted_;
  Value root_;
  std::vector<Open> open_;
  size_t skipped_depth_ = 0;
  size_t count_ = 0;
};

std::string with_nulls_for_nan(std::string_view text) {
  std::string plain;
  bool in_string = false;
  while (!text.empty()) {
    size_t length = in_string && text[0] == '\\' ? std::min<size_t>(2, text.size()) : 1;
    in_string = in_string != (text[0] == '"');
    std::string_view piece = text.substr(0, length);
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (in_string || !text.starts_with(word)) continue;
      piece = "null";
      length = word.size();
    }
    plain += piece;
    text.remove_prefix(length);
  }
  return plain;
}

void write_json(const Value& value, const JsonStyle& style, size_t level, std::string& text) {
  const auto new_line = [&](size_t depth) {
    if (style.indent) text += '\n';
    for (size_t count = 0; style.indent && count < depth; ++count) require_value_bytes((text += *style.indent).size());
  };
  const auto write_all = [&](std::string_view brackets, const auto& entries, const auto& write_one) {
    text += brackets[0];
    for (const auto& entry : entries) {
      if (&entry != entries.data()) require_value_bytes((text += style.comma).size());
      new_line(level + 1);
      write_one(entry);
    }
    if (!entries.empty()) new_line(level);
    text += brackets[1];
  };

  if (value.flavour() == Value::Flavour::kJsonText) {
    text += value.string();
  } else if (value.is_string()) {
    text += Json(value.string()).dump(-1, ' ', style.ascii, Json::error_handler_t::replace);
  } else if (value.is_none() || value.is_bool()) {
    text += value.is_none() ? "null" : value.truthy() ? "true" : "false";
  } else if (value.is_number()) {
    const double number = value.number();
    text += std::isfinite(number) ? to_repr(value) : std::isnan(number) ? "NaN" : number > 0 ? "Infinity" : "-Infinity";
  } else if (value.is_list()) {
    write_all("[]", value.list(), [&](const Value& item) { write_json(item, style, level + 1, text); });
  } else if (value.is_dict()) {
    Dict members = value.dict();
    if (style.sorted) std::ranges::sort(members, {}, [](const auto& member) { return to_text(member.first); });
    write_all("{}", members, [&](const auto& member) {
      write_json(member.first.is_string() ? member.first : Value(to_json(member.first)), style, 0, text);
      text += style.colon;
      write_json(member.second, style, level + 1, text);
    });
  } else {
    throw InputError("what is {} cannot be written as JSON.", value.type_name());
  }
}

}  // namespace

Value parse_value(std::string_view text, std::string_view where) {
  return parse_value(text, where, [](const std::string&) { return true; });
}

Value parse_value(std::string_view text, std::string_view where, FunctionRef<bool(const std::string&)> wanted) {
  const bool pythonic = text.find("NaN") != std::string_view::npos || text.find("Infinity") != std::string_view::npos;
  const std::string plain = pythonic ? with_nulls_for_nan(text) : "";
  ValueBuilder builder(wanted);
  parse_json_with(text, where, [&] {
    at_place(where, [&] { Json::sax_parse(pythonic ? std::string_view(plain) : text, &builder); });
  });
  return builder.take();
}

Value members_as_written(std::string_view object) {
  Dict members;
  Value key;
  std::string text;
  size_t depth = 0;
  for (size_t at = object.find('{'); at < object.size(); ++at) {
    const char byte = object[at];
    if (byte == '"') {
      const size_t first = at++;
      while (object[at] != '"') at += object[at] == '\\' ? 2U : 1U;
      const std::string_view quoted = object.substr(first, at + 1 - first);
      if (key.is_undefined()) {
        key = parse_value(quoted, "a key");
      } else {
        quoted.find('\\') == std::string_view::npos ? text += quoted : text += to_json(parse_value(quoted, "a string"));
      }
    } else if (depth == 1 && (byte == ',' || byte == '}')) {
      if (!key.is_undefined()) {
        members.emplace_back(std::exchange(key, {}), Value(std::exchange(text, {}), Value::Flavour::kJsonText));
      }
    } else if (byte > ' ' && (depth != 1 || byte != ':')) {
      if (depth > 0) text += byte;
      if (byte == ',' || byte == ':') text += ' ';
      if (byte == '{' || byte == '[') ++depth;
      if (byte == '}' || byte == ']') --depth;
    }
  }
  return Value(std::move(members));
}

Value without_nulls(const Value& object) {
  if (!object.is_dict()) return object;
  Dict members = object.dict();
  std::erase_if(members, [](const auto& member) { return member.second.is_none(); });
  return Value(std::move(members));
}

std::string to_json(const Value& value, const JsonStyle& style) {
  std::string text;
  write_json(value, style, 0, text);
  return text;
}

}  // namespace stagecoach
