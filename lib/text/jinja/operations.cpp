#include "text/jinja/operations.h"

#include <fmt/printf.h>

#include <algorithm>
#include <cmath>

#include "base/strings.h"
#include "text/unicode.h"

namespace stagecoach::jinja {
namespace {

using Flavour = Value::Flavour;

/// Where each character starts, and then the end.
std::vector<std::uint32_t> character_starts(std::string_view text, Budget& budget) {
  budget.spend(text.size() / 4);
  std::vector<std::uint32_t> starts;
  for (size_t at = 0; at <= text.size(); ++at) {
    if (character_start(text, at) == at) starts.push_back(static_cast<std::uint32_t>(at));
  }
  return starts;
}

void require_defined(const Value& object, const Value& key) {
  if (object.is_undefined()) throw InputError("{:.60} is asked of something that is undefined.", to_repr(key));
}

bool contains(const Value& container, const Value& item, Budget& budget) {
  if (container.is_string()) {
    budget.spend_on(container);
    return find_text(container.string(), item.string()) != std::string::npos;
  }
  const Value items = items_of(container, budget);
  return std::ranges::any_of(items.list(),
                             [&](const Value& one) { return apply_operator("==", one, item, budget).truthy(); });
}

Value repeated(const Value& value, std::int64_t times, Budget& budget) {
  const size_t count = static_cast<size_t>(std::clamp<std::int64_t>(times, 0, kMostValueBytes));
  const size_t size = value.is_string() ? value.string().size() : value.list().size() * sizeof(Value);
  require_value_bytes(count * size);
  budget.spend(count * size / 16);
  std::string text;
  List items;
  for (size_t done = 0; done < count && size > 0; ++done) {
    value.is_string() ? void(text += value.string()) : void(std::ranges::copy(value.list(), std::back_inserter(items)));
  }
  return value.is_string() ? Value(std::move(text)) : Value(std::move(items), value.flavour());
}

Value joined(const Value& left, const Value& right, Budget& budget) {
  if (left.is_list()) {
    budget.spend(2 * (left.list().size() + right.list().size()));
    List items = left.list();
    std::ranges::copy(right.list(), std::back_inserter(items));
    return Value(std::move(items), left.flavour());
  }
  budget.spend_on(left);
  budget.spend_on(right);
  if (left.flavour() == right.flavour()) return {left.string() + right.string(), left.flavour()};
  // Python's `Markup` escapes what is added to it.
  const auto safe = [](const Value& text) {
    return text.flavour() == Flavour::kSafeString ? text.string() : escape_html(text.string());
  };
  return {safe(left) + safe(right), Flavour::kSafeString};
}

/// `field` is such as "%5.2f".
std::string formatted_field(std::string_view field, const Value& value, Budget& budget) {
  constexpr size_t kLongestField = 7;
  const char kind = field.back();
  if (field.size() > kLongestField || std::string_view("srdixXoeEfgG").find(kind) == std::string_view::npos) {
    throw InputError("the format {:.20} is not implemented.", field);
  }
  const std::string start(field.substr(0, field.size() - 1));
  std::string text;
  try {
    if (kind == 's' || kind == 'r') {
      text = fmt::sprintf(start + 's', kind == 's' ? to_text(value) : to_repr(value));
    } else if (std::string_view("eEfgG").find(kind) != std::string_view::npos) {
      text = fmt::sprintf(field, value.number());
    } else {
      text =
          fmt::sprintf(field, apply_filter("int", value.is_integer() ? value : value.number(), {}, budget).integer());
    }
  } catch (const fmt::format_error&) {
    throw InputError("the format {} is not valid.", field);
  }
  budget.spend(text.size() / 16);
  return text;
}

Value formatted(std::string_view format, const Value& given, Budget& budget) {
  const List values = given.is_list() && given.flavour() == Flavour::kTuple ? given.list() : List{given};
  budget.spend(format.size() / 16);
  budget.spend_on(given);
  std::string text;
  auto next = values.begin();
  for (size_t at = 0, end = 0; (at = format.find('%')) != std::string_view::npos; format.remove_prefix(end + 1)) {
    end = std::min(format.find_first_not_of("-+ 0123456789.", at + 1), format.size() - 1);
    text += format.substr(0, at);
    if (end > at && format[end] == '%') {
      text += '%';
      continue;
    }
    if (next == values.end()) throw InputError("the format has too few values.");
    text += formatted_field(format.substr(at, end + 1 - at), *next++, budget);
  }
  if (next != values.end()) throw InputError("the format has too many values.");
  return text.append(format);
}

Value whole_arithmetic(std::string_view sign, std::int64_t a, std::int64_t b) {
  std::int64_t result = 1;
  bool overflow = false;
  if (sign == "+") {
    overflow = __builtin_add_overflow(a, b, &result);
  } else if (sign == "-") {
    overflow = __builtin_sub_overflow(a, b, &result);
  } else if (sign == "*") {
    overflow = __builtin_mul_overflow(a, b, &result);
  } else if (sign == "**") {
    // Only 0, 1 and -1 have higher powers that fit.
    for (b = std::min(b, 64 + b % 2); b > 0 && !overflow; --b) overflow = __builtin_mul_overflow(result, a, &result);
  } else if (a == INT64_MIN && b == -1) {
    overflow = true;
  } else {
    // Python rounds down, not towards 0.
    const bool below = a % b != 0 && (a < 0) != (b < 0);
    result = sign == "%" ? a % b + (below ? b : 0) : a / b - (below ? 1 : 0);
  }
  if (overflow) throw InputError("a whole number is beyond the limit of 64 bits.");
  return result;
}

Value arithmetic(std::string_view sign, const Value& left, const Value& right) {
  const double a = left.number();
  const double b = right.number();
  if (b == 0 && (sign[0] == '/' || sign == "%")) throw InputError("a number is divided by 0.");
  if (left.is_integer() && right.is_integer() && sign != "/" && (sign != "**" || b >= 0)) {
    return whole_arithmetic(sign, left.integer(), right.integer());
  }
  if (sign == "+" || sign == "-") return sign == "+" ? a + b : a - b;
  if (sign[0] == '*') return sign == "*" ? a * b : std::pow(a, b);
  return sign == "/" ? a / b : sign == "//" ? std::floor(a / b) : a - b * std::floor(a / b);
}

}  // namespace

Value Arguments::get(size_t index, std::string_view name, const Value& fallback) const {
  if (index < positional.size()) return positional[index];
  const auto found = std::ranges::find(named, name, &decltype(named)::value_type::first);
  return found == named.end() ? fallback : found->second;
}

void Arguments::allow(size_t most, std::string_view names) const {
  if (positional.size() > most) {
    throw InputError("{} arguments are given, but at most {} are taken.", positional.size(), most);
  }
  for (const auto& [name, value] : named) {
    if (std::ranges::count(split(names, ' '), name) == 0) {
      throw InputError("the argument {:.40} is not implemented.", name);
    }
  }
}

Value items_of(const Value& value, Budget& budget) {
  if (value.is_list()) return value;
  List items;
  if (value.is_string()) {
    const std::string_view text = value.string();
    budget.spend(8 * text.size());
    for (size_t at = 0; at < text.size(); at += items.back().string().size()) {
      items.emplace_back(text.substr(at, first_character(text.substr(at)).bytes));
    }
  } else if (value.is_dict()) {
    budget.spend(value.dict().size());
    for (const auto& [key, member] : value.dict()) items.push_back(key);
  } else if (!value.is_undefined()) {
    throw InputError("what is {} has no items.", value.type_name());
  }
  return Value(std::move(items));
}

size_t length_of(const Value& value, Budget& budget) {
  return value.is_string() ? character_starts(value.string(), budget).size() - 1
                           : items_of(value, budget).list().size();
}

Value item_of(const Value& object, const Value& key, Budget& budget) {
  require_defined(object, key);
  if (object.is_dict()) {
    budget.spend(object.dict().size() * (1 + key.bytes() / 64) / 4);
    const auto found = std::ranges::find(object.dict(), key, &Dict::value_type::first);
    if (found != object.dict().end()) return found->second;
  }
  if (key.is_string()) return has_method(object, key.string()) ? Value(Handle{Handle::Kind::kMethod, 0}) : Value();
  if (!key.is_integer() || !(object.is_list() || object.is_string())) return {};
  const auto length = static_cast<std::int64_t>(length_of(object, budget));
  if (key.integer() < -length || key.integer() >= length) return {};
  const std::int64_t index = key.integer() + (key.integer() < 0 ? length : 0);
  return object.is_list() ? object.list()[static_cast<size_t>(index)]
                          : slice_of(object, index, index + 1, nullptr, budget);
}

Value attribute_of(const Value& object, std::string_view name, Budget& budget) {
  if (object.is_undefined()) require_defined(object, name);
  if (object.is_dict()) budget.spend(object.dict().size() * (1 + name.size() / 64) / 4);
  // The pairs that `groupby` makes have names for their halves.
  if (object.flavour() == Flavour::kTuple && (name == "grouper" || name == "list")) {
    return item_of(object, size_t{name == "list" ? 1U : 0U}, budget);
  }
  return has_method(object, name) ? Value(Handle{Handle::Kind::kMethod, 0}) : object[name];
}

Value slice_of(const Value& object, const Value& start, const Value& stop, const Value& step, Budget& budget) {
  require_defined(object, "a slice");
  const auto starts = object.is_string() ? character_starts(object.string(), budget) : std::vector<std::uint32_t>();
  const std::int64_t length = object.is_string() ? std::ssize(starts) - 1 : std::ssize(object.list());
  const std::int64_t stride = step.is_none() ? 1 : std::clamp(step.integer(), -length - 1, length + 1);
  if (stride == 0) throw InputError("a slice has a step of 0.");
  const std::int64_t low = stride > 0 ? 0 : -1;
  const auto bound = [&](const Value& given, bool at_low) {
    if (given.is_none()) return at_low ? low : low + length;
    return std::clamp(given.integer() + (given.integer() < 0 ? length : 0), low, low + length);
  };
  std::string text;
  List items;
  const std::int64_t end = bound(stop, stride < 0);
  for (std::int64_t index = bound(start, stride > 0); stride > 0 ? index < end : index > end; index += stride) {
    const auto at = static_cast<size_t>(index);
    object.is_list() ? items.push_back(object.list()[at])
                     : void(text.append(object.string(), starts[at], starts[at + 1] - starts[at]));
  }
  budget.spend(2 * items.size());
  return object.is_list() ? Value(std::move(items), object.flavour()) : Value(std::move(text));
}

List pairs_of(const Value& dict) {
  List pairs;
  for (const auto& [key, member] : dict.dict()) pairs.emplace_back(List{key, member}, Flavour::kTuple);
  return pairs;
}

std::string escape_html(std::string_view text) {
  std::string safe(text);
  for (const auto& [from, to] :
       {std::pair("&", "&amp;"), {"<", "&lt;"}, {">", "&gt;"}, {"'", "&#39;"}, {"\"", "&#34;"}}) {
    safe = replace_all(safe, from, to);
  }
  return safe;
}

bool is_less(const Value& left, const Value& right, Budget& budget) {
  budget.spend_on(left.bytes() < right.bytes() ? left : right);
  if (left.is_string()) return left.string() < right.string();
  if (left.is_list()) {
    const auto [a, b] = std::ranges::mismatch(left.list(), right.list());
    return b != right.list().end() && (a == left.list().end() || is_less(*a, *b, budget));
  }
  return left.number() < right.number();
}

Value apply_operator(std::string_view sign, const Value& left, const Value& right, Budget& budget) {
  if (sign == "==" || sign == "!=") {
    budget.spend(left.bytes() == right.bytes() ? left.bytes() / 4 : 1);
    return (left == right) == (sign == "==");
  }
  if (sign == "<" || sign == ">=") return is_less(left, right, budget) == (sign == "<");
  if (sign == ">" || sign == "<=") return is_less(right, left, budget) == (sign == ">");
  if (sign == "in") return contains(right, left, budget);
  if (sign == "~") {
    budget.spend(left.is_string() ? 0 : left.bytes());
    budget.spend(right.is_string() ? 0 : right.bytes());
    return joined(to_text(left), to_text(right), budget);
  }
  const auto is_run = [](const Value& value) { return value.is_string() || value.is_list(); };
  if (sign == "+" && is_run(left)) return joined(left, right, budget);
  if (sign == "*" && (is_run(left) || is_run(right))) {
    return is_run(left) ? repeated(left, right.integer(), budget) : repeated(right, left.integer(), budget);
  }
  return sign == "%" && left.is_string() ? formatted(left.string(), right, budget) : arithmetic(sign, left, right);
}

}  // namespace stagecoach::jinja
