#include "text/value.h"

#include <algorithm>

#include "base/error.h"
#include "base/units.h"
#include "text/unicode.h"

namespace stagecoach {
namespace {

std::string string_repr(std::string_view text) {
  const char quote = text.find('\'') != std::string_view::npos && text.find('"') == std::string_view::npos ? '"' : '\'';
  std::string shown(1, quote);
  while (!text.empty()) {
    const Character character = first_character(text);
    if (const size_t at = std::string_view("\n\r\t\\").find(text[0]); at != std::string_view::npos) {
      shown += {'\\', "nrt\\"[at]};
    } else if (text[0] == quote) {
      shown += {'\\', quote};
    } else if (character.valid() && text[0] != ' ' && (is_invisible(character) || is_space(character))) {
      shown += character.code < 0x100     ? fmt::format("\\x{:02x}", character.code)
               : character.code < 0x10000 ? fmt::format("\\u{:04x}", character.code)
                                          : fmt::format("\\U{:08x}", character.code);
    } else {
      shown += text.substr(0, character.bytes);
    }
    text.remove_prefix(character.bytes);
  }
  return shown + quote;
}

}  // namespace

void require_value_bytes(size_t bytes) {
  if (bytes > kMostValueBytes) {
    throw InputError("a value is larger than the limit of {}.", format_bytes(kMostValueBytes));
  }
}

Value::Value(std::string text, Flavour flavour) : flavour_(flavour) {
  require_value_bytes(bytes_ + text.size());
  bytes_ += static_cast<std::uint32_t>(text.size());
  data_ = std::make_shared<const std::string>(std::move(text));
}

Value::Value(List items, Flavour flavour) : depth_(1), flavour_(flavour) {
  for (const Value& item : items) contain(item);
  data_ = std::make_shared<const List>(std::move(items));
}

Value::Value(Dict members) : depth_(1) {
  for (const auto& [key, member] : members) {
    contain(key);
    contain(member);
  }
  data_ = std::make_shared<const Dict>(std::move(members));
}

void Value::contain(const Value& part) {
  if (part.depth_ >= kMostValueDepth) {
    throw InputError("a value is nested deeper than the limit of {}.", kMostValueDepth);
  }
  depth_ = std::max(depth_, static_cast<std::uint8_t>(part.depth_ + 1));
  require_value_bytes(size_t{bytes_} + part.bytes_);
  bytes_ += part.bytes_;
}

std::string_view Value::type_name() const {
  if (is_absent()) return is_none() ? "null" : "undefined";
  if (is_number()) return is_bool() ? "boolean" : "number";
  return is_string() ? "string" : is_list() ? "array" : is_dict() ? "object" : "function or namespace";
}

void Value::refuse(std::string_view wanted) const { throw InputError("{} is needed, not {}.", wanted, type_name()); }

std::int64_t Value::integer() const {
  if (!is_integer()) refuse("a whole number");
  return is_bool() ? std::int64_t{std::get<bool>(data_)} : std::get<std::int64_t>(data_);
}

double Value::number() const {
  if (!is_number()) refuse("a number");
  return is_float() ? std::get<double>(data_) : static_cast<double>(integer());
}

const std::string& Value::string() const {
  if (!is_string()) refuse("a string");
  return *std::get<Shared<std::string>>(data_);
}

const List& Value::list() const {
  if (!is_list()) refuse("a list");
  return *std::get<Shared<List>>(data_);
}

const Dict& Value::dict() const {
  if (!is_dict()) refuse("an object");
  return *std::get<Shared<Dict>>(data_);
}

const Value& Value::operator[](std::string_view key) const {
  static const Value kAbsent;
  if (!is_dict()) return kAbsent;
  for (const auto& [name, member] : dict()) {
    if (name.is_string() && name.string() == key) return member;
  }
  return kAbsent;
}

Value Value::with(std::string_view key, const Value& member) const {
  Dict members = dict();
  set_member(members, key, member);
  std::erase_if(members, [](const auto& entry) { return entry.second.is_undefined(); });
  return Value(std::move(members));
}

bool Value::truthy() const {
  if (is_number()) return number() != 0;
  if (is_string()) return !string().empty();
  if (is_list()) return !list().empty() || flavour_ == Flavour::kGenerator;
  return is_dict() ? !dict().empty() : !is_absent();
}

bool Value::operator==(const Value& other) const {
  if (is_integer() && other.is_integer()) return integer() == other.integer();
  if (is_number() && other.is_number()) return number() == other.number();
  if (data_.index() != other.data_.index() || bytes_ != other.bytes_) return false;
  if (is_string()) return string() == other.string();
  if (is_list()) return flavour_ == other.flavour_ && list() == other.list();
  if (is_dict()) return std::ranges::is_permutation(dict(), other.dict());
  return is_absent() || *handle() == *other.handle();
}

void set_member(Dict& members, const Value& key, Value member) {
  if (key.is_list() || key.is_dict()) throw InputError("a key must be a string or a number, not {}.", key.type_name());
  const auto known = std::ranges::find(members, key, &Dict::value_type::first);
  if (known != members.end()) {
    known->second = std::move(member);
    return;
  }
  if (members.size() == kMostDictKeys) throw InputError("an object has more than the limit of {} keys.", kMostDictKeys);
  members.emplace_back(key, std::move(member));
}

std::string to_text(const Value& value) {
  return value.is_string() ? value.string() : value.is_undefined() ? "" : to_repr(value);
}

std::string to_repr(const Value& value) {
  if (value.is_absent()) return value.is_none() ? "None" : "Undefined";
  if (value.is_bool()) return value.truthy() ? "True" : "False";
  if (value.is_integer()) return std::to_string(value.integer());
  if (value.is_float()) {
    const std::string digits = fmt::format("{}", value.number());
    return digits.find_first_of(".en") == std::string::npos ? digits + ".0" : digits;
  }
  if (value.flavour() == Value::Flavour::kJsonText) return value.string();
  if (value.is_string()) return string_repr(value.string());
  if (value.handle() || value.flavour() == Value::Flavour::kGenerator) {
    throw InputError("a function, namespace or generator cannot be written out.");
  }
  std::string text;
  const auto add = [&](const std::string& item) { text += (text.empty() ? "" : ", ") + item; };
  if (value.is_dict()) {
    for (const auto& [key, member] : value.dict()) add(to_repr(key) + ": " + to_repr(member));
    return "{" + text + "}";
  }
  for (const Value& item : value.list()) add(to_repr(item));
  if (value.flavour() != Value::Flavour::kTuple) return "[" + text + "]";
  return "(" + text + (value.list().size() == 1 ? ",)" : ")");
}

}  // namespace stagecoach
