// Python's methods of strings, lists and dicts. Those that change their object are left out, as in Jinja's sandbox.

#include <algorithm>
#include <map>
#include <set>

#include "base/strings.h"
#include "base/units.h"
#include "text/jinja/operations.h"
#include "text/unicode.h"

namespace stagecoach::jinja {
namespace {

struct MethodCall {
  const Value& object;
  const Arguments& arguments;
  Budget& budget;

  const std::string& text() const { return object.string(); }
  Value first() const { return arguments.get(0, ""); }
};

struct Method {
  size_t most_arguments;
  Value (*run)(const MethodCall&);
};
using Methods = std::map<std::string_view, Method>;

Value stripped(const MethodCall& call, bool start, bool end) {
  const Value given = call.first();
  const Value characters = items_of(given.is_absent() ? Value() : given.string(), call.budget);
  std::set<std::int32_t> codes;
  for (const Value& one : characters.list()) codes.insert(first_character(one.string()).code);
  const auto goes = [&](Character one) { return given.is_absent() ? is_python_space(one) : codes.contains(one.code); };
  std::string_view text = call.text();
  while (start && !text.empty() && goes(first_character(text))) text.remove_prefix(first_character(text).bytes);
  while (end && !text.empty() && goes(last_character(text))) text.remove_suffix(last_character(text).bytes);
  return text;
}

List pieces_of(std::string_view text, const Value& separator, std::int64_t most_cuts, Budget& budget) {
  if (!separator.is_absent() && separator.string().empty()) throw InputError("the separator is empty.");
  List pieces;
  for (;; --most_cuts) {
    budget.spend(8);
    size_t end = 0;
    if (separator.is_absent()) {
      text = strip_start(text, is_python_space);
      if (text.empty()) return pieces;
      end = text.size() - strip_start(text, [](Character one) { return !is_python_space(one); }).size();
    } else {
      end = find_text(text, separator.string());
    }
    pieces.emplace_back(most_cuts == 0 ? text : text.substr(0, end));
    if (most_cuts == 0 || end == std::string_view::npos) return pieces;
    text.remove_prefix(end + (separator.is_absent() ? 0 : separator.string().size()));
  }
}

Value reversed(const Value& value, Budget& budget) {
  return value.is_absent() ? value : slice_of(value, nullptr, nullptr, std::int64_t{-1}, budget);
}

std::int64_t count_argument(const MethodCall& call, size_t index, std::string_view name) {
  return std::max<std::int64_t>(-1, call.arguments.get(index, name, std::int64_t{-1}).integer());
}

Value split_from_end(const MethodCall& call) {
  List pieces =
      pieces_of(reversed(call.object, call.budget).string(), reversed(call.arguments.get(0, "sep"), call.budget),
                count_argument(call, 1, "maxsplit"), call.budget);
  std::ranges::reverse(pieces);
  for (Value& piece : pieces) piece = reversed(piece, call.budget);
  return Value(std::move(pieces));
}

Value joined_by(std::string_view separator, const List& pieces, Budget& budget) {
  std::string text;
  for (const Value& piece : pieces) {
    budget.spend(1 + (separator.size() + piece.bytes()) / 16);
    require_value_bytes(text.append(&piece == pieces.data() ? "" : separator).append(piece.string()).size());
  }
  return text;
}

Value has_at_edge(const MethodCall& call, bool start) {
  const Value given = call.first();
  call.budget.spend_on(given);
  const List options = given.is_list() ? given.list() : List{given};
  return std::ranges::any_of(options, [&](const Value& one) {
    return start ? call.text().starts_with(one.string()) : call.text().ends_with(one.string());
  });
}

Value position_of(const MethodCall& call) {
  const size_t at = find_text(call.text(), call.first().string());
  return at == std::string::npos ? Value(std::int64_t{-1}) : Value(length_of(call.text().substr(0, at), call.budget));
}

/// Upper case for the first character, and with `words` for each after one that is no letter.
Value capitalized(std::string_view text, bool words, Budget& budget) {
  budget.spend(text.size());
  std::string result;
  for (bool upper = true; !text.empty();) {
    const Character one = first_character(text);
    result += (upper ? to_upper : to_lower)(text.substr(0, one.bytes));
    upper = words && kind_of(one) != CharacterKind::kLetter;
    text.remove_prefix(one.bytes);
  }
  return result;
}

Value is_all(const MethodCall& call, bool (*fits)(Character)) {
  return !call.text().empty() && strip_start(call.text(), fits).empty();
}

Value filled_in(const MethodCall& call) {
  std::string text;
  std::string_view rest = call.text();
  for (size_t next = 0, at = 0; (at = rest.find_first_of("{}")) != std::string_view::npos;) {
    text += rest.substr(0, at);
    const bool doubled = rest.substr(at + 1).starts_with(rest[at]);
    const size_t end = doubled ? at + 1 : rest.find('}', at + 1);
    if (end == std::string_view::npos) throw InputError("the format has a lone brace.");
    const std::string_view field = rest.substr(at + 1, end - at - 1);
    const Value value = doubled         ? Value(rest.substr(at, 1))
                        : field.empty() ? call.arguments.get(next++, "")
                                        : call.arguments.get(parse_count(field).value_or(SIZE_MAX), field);
    if (value.is_undefined()) {
      throw InputError("the format's field {{{:.40}}} is not given, or not implemented.", field);
    }
    call.budget.spend(value.bytes());
    text += to_text(value);
    rest.remove_prefix(end + 1);
  }
  return text.append(rest);
}

const Methods& string_methods() {
  using Call = const MethodCall&;
  static const Methods kMethods{
      {"strip", {1, [](Call c) { return stripped(c, true, true); }}},
      {"lstrip", {1, [](Call c) { return stripped(c, true, false); }}},
      {"rstrip", {1, [](Call c) { return stripped(c, false, true); }}},
      {"split",
       {2,
        [](Call c) {
          return Value(pieces_of(c.text(), c.arguments.get(0, "sep"), count_argument(c, 1, "maxsplit"), c.budget));
        }}},
      {"rsplit", {2, split_from_end}},
      {"splitlines",
       {0,
        [](Call c) {
          List lines = pieces_of(replace_all(replace_all(c.text(), "\r\n", "\n"), "\r", "\n"), "\n", -1, c.budget);
          if (!lines.back().truthy()) lines.pop_back();
          return Value(std::move(lines));
        }}},
      {"replace",
       {3,
        [](Call c) {
          const List pieces = pieces_of(c.text(), c.first().string(), count_argument(c, 2, "count"), c.budget);
          return joined_by(c.arguments.get(1, "").string(), pieces, c.budget);
        }}},
      {"join", {1, [](Call c) { return joined_by(c.text(), items_of(c.first(), c.budget).list(), c.budget); }}},
      {"count", {1, [](Call c) { return Value(pieces_of(c.text(), c.first().string(), -1, c.budget).size() - 1); }}},
      {"startswith", {1, [](Call c) { return has_at_edge(c, true); }}},
      {"endswith", {1, [](Call c) { return has_at_edge(c, false); }}},
      {"removeprefix",
       {1,
        [](Call c) {
          return has_at_edge(c, true).truthy() ? Value(c.text().substr(c.first().string().size())) : c.object;
        }}},
      {"removesuffix",
       {1,
        [](Call c) {
          const size_t kept = c.text().size() - (has_at_edge(c, false).truthy() ? c.first().string().size() : 0);
          return Value(c.text().substr(0, kept));
        }}},
      {"find", {1, position_of}},
      {"upper", {0, [](Call c) { return Value(to_upper(c.text())); }}},
      {"lower", {0, [](Call c) { return Value(to_lower(c.text())); }}},
      {"capitalize", {0, [](Call c) { return capitalized(c.text(), false, c.budget); }}},
      {"title", {0, [](Call c) { return capitalized(c.text(), true, c.budget); }}},
      {"isspace", {0, [](Call c) { return is_all(c, is_python_space); }}},
      {"isdigit",
       {0, [](Call c) { return is_all(c, [](Character one) { return kind_of(one) == CharacterKind::kNumber; }); }}},
      {"isalpha",
       {0, [](Call c) { return is_all(c, [](Character one) { return kind_of(one) == CharacterKind::kLetter; }); }}},
      {"format", {SIZE_MAX, filled_in}}};
  return kMethods;
}

const Methods& dict_methods() {
  using Call = const MethodCall&;
  static const Methods kMethods{{"items", {0, [](Call c) { return Value(pairs_of(c.object)); }}},
                                {"keys", {0, [](Call c) { return items_of(c.object, c.budget); }}},
                                {"values",
                                 {0,
                                  [](Call c) {
                                    List members;
                                    for (const auto& [key, member] : c.object.dict()) members.push_back(member);
                                    return Value(std::move(members));
                                  }}},
                                {"get",
                                 {2,
                                  [](Call c) {
                                    const bool there = apply_operator("in", c.first(), c.object, c.budget).truthy();
                                    return there ? item_of(c.object, c.first(), c.budget)
                                                 : c.arguments.get(1, "", nullptr);
                                  }}},
                                {"copy", {0, [](Call c) { return c.object; }}}};
  return kMethods;
}

const Methods& list_methods() {
  using Call = const MethodCall&;
  static const Methods kMethods{
      {"count", {1, [](Call c) { return Value(std::int64_t{std::ranges::count(c.object.list(), c.first())}); }}},
      {"index", {1, [](Call c) {
                   const auto found = std::ranges::find(c.object.list(), c.first());
                   if (found == c.object.list().end()) throw InputError("the item is not in the list.");
                   return Value(std::int64_t{found - c.object.list().begin()});
                 }}}};
  return kMethods;
}

const Method* method_of(const Value& object, std::string_view name) {
  if (!object.is_string() && !object.is_dict() && !object.is_list()) return nullptr;
  const Methods& methods = object.is_string() ? string_methods() : object.is_dict() ? dict_methods() : list_methods();
  const auto found = methods.find(name);
  return found == methods.end() ? nullptr : &found->second;
}

}  // namespace

bool has_method(const Value& object, std::string_view name) { return method_of(object, name) != nullptr; }

Value call_method(const Value& object, std::string_view name, const Arguments& arguments, Budget& budget) {
  const Method* method = method_of(object, name);
  if (!method) throw InputError("the method {:.40} is not implemented for what is {}.", name, object.type_name());
  if (name != "format") arguments.allow(method->most_arguments, "sep maxsplit count");
  budget.spend(object.is_dict() ? 8 * object.dict().size() : object.bytes() / 4);
  return method->run({object, arguments, budget});
}

}  // namespace stagecoach::jinja
