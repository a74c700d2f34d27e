// Jinja's filters and tests, with the `tojson` of `transformers`.

#include "text/jinja/filters.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/strings.h"
#include "base/units.h"
#include "text/unicode.h"
#include "text/value_json.h"

namespace stagecoach::jinja {
namespace {

/// `path` is like "function.name". Without one, the item itself.
Value at_path(Value item, const Value& path, Budget& budget) {
  if (path.is_absent()) return item;
  if (!path.is_string()) return item_of(item, path, budget);
  budget.spend(path.bytes());
  for (const std::string_view part : split(path.string(), '.')) {
    const std::optional<size_t> index = parse_count(part);
    item = item_of(item, index ? Value(*index) : Value(part), budget);
  }
  return item;
}

Value sort_key(const Value& item, const Value& path, const Value& case_sensitive, Budget& budget) {
  const Value key = at_path(item, path, budget);
  return key.is_string() && !case_sensitive.truthy() ? call_method(key, "lower", {}, budget) : key;
}

Value sorted(const List& items, const Value& path, const Value& case_sensitive, bool reverse, Budget& budget) {
  Dict keyed;
  for (const Value& item : items) keyed.emplace_back(sort_key(item, path, case_sensitive, budget), item);
  std::ranges::stable_sort(keyed, [&](const auto& a, const auto& b) {
    return reverse ? is_less(b.first, a.first, budget) : is_less(a.first, b.first, budget);
  });
  List result;
  for (const auto& [key, item] : keyed) result.push_back(item);
  return Value(std::move(result));
}

Value first_of(const Value& items) { return items.list().empty() ? Value() : items.list().front(); }

Value extreme(Use use, bool greatest) {
  return first_of(sorted(use.items(), use.get(1, "attribute"), use.get(0, "case_sensitive"), greatest, use.budget));
}

Value selected(Use use, bool by_attribute, bool wanted) {
  const std::span<const Value> given = use.arguments.positional;
  const size_t test = by_attribute ? 1 : 0;
  List kept;
  for (const Value& item : use.value.truthy() ? use.items() : List()) {
    const Value tested = by_attribute ? at_path(item, use.get(0, ""), use.budget) : item;
    const bool passes = given.size() > test
                            ? apply_test(given[test].string(), tested, given.subspan(test + 1), use.budget)
                            : tested.truthy();
    if (passes == wanted) kept.push_back(item);
  }
  return Value(std::move(kept), Value::Flavour::kGenerator);
}

Value mapped(Use use) {
  const List& given = use.arguments.positional;
  List results;
  for (const Value& item : use.value.truthy() ? use.items() : List()) {
    use.budget.spend(given.size());
    const Value result = given.empty()
                             ? at_path(item, use.get(0, "attribute"), use.budget)
                             : apply_filter(given[0].string(), item,
                                            {{given.begin() + 1, given.end()}, use.arguments.named}, use.budget);
    results.push_back(result.is_undefined() && given.empty() ? use.get(1, "default") : result);
  }
  return Value(std::move(results), Value::Flavour::kGenerator);
}

Value unique(Use use) {
  List seen;
  List kept;
  for (const Value& item : use.items()) {
    const Value key = sort_key(item, use.get(1, "attribute"), use.get(0, "case_sensitive"), use.budget);
    use.budget.spend(seen.size() * (1 + key.bytes() / 16));
    if (std::ranges::find(seen, key) != seen.end()) continue;
    seen.push_back(key);
    kept.push_back(item);
  }
  return Value(std::move(kept), Value::Flavour::kGenerator);
}

size_t count_above_zero(Use use, std::string_view name) {
  const std::int64_t count = use.get(0, name).integer();
  if (count < 1) throw InputError("the count must be 1 or more.");
  return static_cast<size_t>(count);
}

/// The items in `range`, with the filter's filler after them up to `length`.
Value filled_run(Use use, const List& items, Range range, size_t length) {
  const auto some = std::span(items).subspan(range.begin, range.size());
  List run(some.begin(), some.end());
  const Value filler = use.get(1, "fill_with");
  use.budget.spend(filler.is_absent() ? 8 : 8 + std::min(length, kMostValueBytes));
  if (!filler.is_absent()) run.resize(length, filler);
  return Value(std::move(run));
}

Value batches(Use use) {
  const List items = use.items();
  const size_t length = count_above_zero(use, "linecount");
  List runs;
  for (size_t first = 0; first < items.size(); first += length) {
    runs.push_back(filled_run(use, items, run_from(first, length, items.size()), length));
  }
  return Value(std::move(runs), Value::Flavour::kGenerator);
}

Value slices(Use use) {
  const List items = use.items();
  const size_t count = count_above_zero(use, "slices");
  const size_t least = items.size() / count;
  List runs;
  for (size_t first = 0; runs.size() < count;) {
    const size_t length = least + (runs.size() < items.size() % count ? 1 : 0);
    runs.push_back(filled_run(use, items, {first, first + length}, least + 1));
    first += length;
  }
  return Value(std::move(runs), Value::Flavour::kGenerator);
}

Value groups(Use use) {
  List keyed;
  for (const Value& item : use.items()) {
    const Value key = at_path(item, use.get(0, "attribute"), use.budget);
    keyed.emplace_back(List{key.is_undefined() ? use.get(1, "default") : key, item});
  }
  const Value case_sensitive = use.get(2, "case_sensitive");
  const Value ordered = sorted(keyed, size_t{0}, case_sensitive, false, use.budget);
  const auto key_of = [&](const Value& entry) { return sort_key(entry, size_t{0}, case_sensitive, use.budget); };
  List all;
  for (auto entry = ordered.list().begin(); entry != ordered.list().end();) {
    const Value first = *entry;
    List members;
    for (; entry != ordered.list().end() && (members.empty() || key_of(*entry) == key_of(first)); ++entry) {
      members.push_back(entry->list()[1]);
    }
    all.emplace_back(List{first.list()[0], Value(std::move(members))}, Value::Flavour::kTuple);
  }
  return Value(std::move(all));
}

Value joined_items(Use use) {
  List pieces;
  for (const Value& item : use.items()) {
    pieces.push_back(apply_filter("string", at_path(item, use.get(1, "attribute"), use.budget), {}, use.budget));
  }
  return call_method(to_text(use.get(0, "d")), "join", {{Value(std::move(pieces))}}, use.budget);
}

std::string indentation(const Value& width, Budget& budget) {
  return (width.is_string() ? width : apply_operator("*", " ", width, budget)).string();
}

Value as_json(Use use) {
  JsonStyle style{.ascii = use.get(0, "ensure_ascii").truthy(), .sorted = use.get(3, "sort_keys").truthy()};
  if (const Value indent = use.get(1, "indent"); !indent.is_absent()) {
    style.indent = indentation(indent, use.budget);
    style.comma = ",";
  }
  if (const Value separators = use.get(2, "separators"); !separators.is_absent()) {
    style.comma = item_of(separators, size_t{0}, use.budget).string();
    style.colon = item_of(separators, size_t{1}, use.budget).string();
  }
  use.budget.spend(use.value.bytes() / 2);
  Value json = to_json(use.value, style);
  use.budget.spend_on(json);
  return json;
}

Value indented(Use use) {
  const std::string indent = indentation(use.get(0, "width", size_t{4}), use.budget);
  const Value lines = call_method(use.text(), "split", {{"\n"}}, use.budget);
  std::string text = use.get(1, "first").truthy() ? indent : "";
  for (const Value& line : lines.list()) {
    if (&line != lines.list().data()) text += line.truthy() || use.get(2, "blank").truthy() ? "\n" + indent : "\n";
    use.budget.spend(1 + indent.size() / 16);
    require_value_bytes((text += line.string()).size());
  }
  return text;
}

std::optional<double> as_number(Use use) {
  use.budget.spend_on(use.value);
  if (use.value.is_number()) return use.value.number();
  return use.value.is_string() ? parse_number(strip_spaces(use.value.string())) : std::nullopt;
}

Value as_integer(Use use) {
  if (use.value.is_integer()) return use.value.integer();
  const std::optional<double> number = as_number(use);
  if (const std::int64_t base = use.get(1, "base", size_t{10}).integer();
      use.value.is_string() && base >= 2 && base <= 36) {
    const std::string lower = lower_case(strip_spaces(use.value.string()));
    const std::string digits = without_prefix(lower, base == 16 ? "0x" : base == 8 ? "0o" : base == 2 ? "0b" : "");
    std::int64_t whole = 0;
    const auto [end, fault] =
        std::from_chars(digits.data(), digits.data() + digits.size(), whole, static_cast<int>(base));
    if (fault == std::errc() && end == digits.data() + digits.size()) return whole;
  }
  return number && std::abs(*number) < 0x1p63 ? Value(static_cast<std::int64_t>(*number))
                                              : use.get(0, "default", size_t{0});
}

Value with_default(Use use) {
  const bool lacking = use.value.is_undefined() || (use.get(1, "boolean").truthy() && !use.value.truthy());
  return lacking ? use.get(0, "default_value", "") : use.value;
}

Value escaped(Use use) {
  use.budget.spend(use.value.bytes());
  const bool safe = use.value.flavour() == Value::Flavour::kSafeString;
  return safe ? use.value : Value(escape_html(use.text().string()), Value::Flavour::kSafeString);
}

const Filters& filters() {
  constexpr size_t kAny = SIZE_MAX;
  static const Filters kFilters{
      {"tojson", {4, "ensure_ascii indent separators sort_keys", as_json}},
      {"string", {0, "", [](Use u) { return u.text(); }}},
      {"safe",
       {0, "",
        [](Use u) {
          u.budget.spend_on(u.value);
          return Value(u.text().string(), Value::Flavour::kSafeString);
        }}},
      {"escape", {0, "", escaped}},
      {"forceescape", {0, "", [](Use u) { return apply_filter("escape", u.text().string(), {}, u.budget); }}},
      {"trim", {1, "chars", [](Use u) { return call_method(u.text(), "strip", {{u.get(0, "chars")}}, u.budget); }}},
      {"upper", {0, "", [](Use u) { return u.method("upper"); }}},
      {"lower", {0, "", [](Use u) { return u.method("lower"); }}},
      {"capitalize", {0, "", [](Use u) { return u.method("capitalize"); }}},
      {"replace",
       {3, "old new count",
        [](Use u) {
          const List given{to_text(u.get(0, "old")), to_text(u.get(1, "new")), u.get(2, "count", std::int64_t{-1})};
          return call_method(u.text(), "replace", {given}, u.budget);
        }}},
      {"format",
       {kAny, "",
        [](Use u) {
          return apply_operator("%", u.text(), Value(u.arguments.positional, Value::Flavour::kTuple), u.budget);
        }}},
      {"indent", {3, "width first blank", indented}},
      {"default", {2, "default_value boolean", with_default}},
      {"int", {2, "default base", as_integer}},
      {"attr",
       {1, "name",
        [](Use u) {
          const std::string name = u.get(0, "name").string();
          return has_method(u.value, name) ? attribute_of(u.value, name, u.budget) : Value();
        }}},
      {"batch", {2, "linecount fill_with", batches}},
      {"slice", {2, "slices fill_with", slices}},
      {"groupby", {3, "attribute default case_sensitive", groups}},
      {"float",
       {1, "default",
        [](Use u) {
          const std::optional<double> number = as_number(u);
          return number ? Value(*number) : u.get(0, "default", 0.0);
        }}},
      {"abs",
       {0, "", [](Use u) { return apply_operator(u.value.number() < 0 ? "-" : "+", size_t{0}, u.value, u.budget); }}},
      {"length", {0, "", [](Use u) { return Value(length_of(u.value, u.budget)); }}},
      {"list", {0, "", [](Use u) { return Value(u.items()); }}},
      {"first", {0, "", [](Use u) { return first_of(items_of(u.value, u.budget)); }}},
      {"last", {0, "", [](Use u) { return item_of(items_of(u.value, u.budget), std::int64_t{-1}, u.budget); }}},
      {"reverse",
       {0, "",
        [](Use u) {
          const Value run = u.value.is_string() ? u.value : Value(u.items(), Value::Flavour::kGenerator);
          return slice_of(run, nullptr, nullptr, std::int64_t{-1}, u.budget);
        }}},
      {"items",
       {0, "",
        [](Use u) {
          const Value pairs = u.value.is_undefined() ? Value(List()) : call_method(u.value, "items", {}, u.budget);
          return Value(pairs.list(), Value::Flavour::kGenerator);
        }}},
      {"join", {2, "d attribute", joined_items}},
      {"sort",
       {3, "reverse case_sensitive attribute",
        [](Use u) {
          return sorted(u.items(), u.get(2, "attribute"), u.get(1, "case_sensitive"), u.get(0, "reverse").truthy(),
                        u.budget);
        }}},
      {"dictsort",
       {3, "case_sensitive by reverse",
        [](Use u) {
          const size_t side = u.get(1, "by") == Value("value") ? 1 : 0;
          return sorted(call_method(u.value, "items", {}, u.budget).list(), side, u.get(0, "case_sensitive"),
                        u.get(2, "reverse").truthy(), u.budget);
        }}},
      {"min", {2, "case_sensitive attribute", [](Use u) { return extreme(u, false); }}},
      {"max", {2, "case_sensitive attribute", [](Use u) { return extreme(u, true); }}},
      {"sum",
       {2, "attribute start",
        [](Use u) {
          Value sum = u.get(1, "start", size_t{0});
          for (const Value& item : u.items()) {
            sum = apply_operator("+", sum, at_path(item, u.get(0, "attribute"), u.budget), u.budget);
          }
          return sum;
        }}},
      {"unique", {2, "case_sensitive attribute", unique}},
      {"map", {8, "attribute default ensure_ascii indent separators sort_keys", mapped}},
      {"select", {kAny, "", [](Use u) { return selected(u, false, true); }}},
      {"reject", {kAny, "", [](Use u) { return selected(u, false, false); }}},
      {"selectattr", {kAny, "", [](Use u) { return selected(u, true, true); }}},
      {"rejectattr", {kAny, "", [](Use u) { return selected(u, true, false); }}}};
  return kFilters;
}

const Filter* filter_named(std::string_view name) {
  if (name == "d" || name == "e" || name == "count") name = name == "d" ? "default" : name == "e" ? "escape" : "length";
  for (const Filters* table : {&filters(), &text_filters()}) {
    if (const auto found = table->find(name); found != table->end()) return &found->second;
  }
  return nullptr;
}

const std::map<std::string_view, std::string_view>& comparing_tests() {
  static const std::map<std::string_view, std::string_view> kSigns{
      {"eq", "=="}, {"equalto", "=="}, {"==", "=="},         {"ne", "!="}, {"!=", "!="}, {"lt", "<"},
      {"<", "<"},   {"lessthan", "<"}, {"le", "<="},         {"<=", "<="}, {"gt", ">"},  {">", ">"},
      {"ge", ">="}, {">=", ">="},      {"greaterthan", ">"}, {"in", "in"}};
  return kSigns;
}

std::optional<bool> test_alone(std::string_view name, const Value& value) {
  const bool has_items = value.is_undefined() || value.is_string() || value.is_list() || value.is_dict();
  if (name == "defined" || name == "undefined") return value.is_undefined() == (name == "undefined");
  if (name == "none") return value.is_none();
  if (name == "string") return value.is_string();
  if (name == "mapping") return value.is_dict();
  if (name == "iterable") return has_items;
  if (name == "sequence") return has_items && value.flavour() != Value::Flavour::kGenerator;
  if (name == "boolean") return value.is_bool();
  if (name == "true" || name == "false") return value.is_bool() && value.truthy() == (name == "true");
  if (name == "number") return value.is_number();
  if (name == "integer") return value.is_integer() && !value.is_bool();
  if (name == "float") return value.is_float();
  if (name == "odd" || name == "even") return (value.integer() % 2 == 0) == (name == "even");
  if (name == "callable") return value.handle() && value.handle()->kind != Handle::Kind::kNamespace;
  if (name == "escaped") return value.flavour() == Value::Flavour::kSafeString;
  if (name == "lower" || name == "upper") {
    const std::string text = to_text(value);
    return (text == to_lower(text)) == (name == "lower") && (text == to_upper(text)) == (name == "upper");
  }
  if (name == "filter") return value.is_string() && filter_named(value.string()) != nullptr;
  if (name == "test") {
    const std::string other = value.is_string() ? value.string() : "";
    return comparing_tests().contains(other) || other == "divisibleby" || other == "sameas" ||
           test_alone(other, size_t{0}).has_value();
  }
  return std::nullopt;
}

}  // namespace

Value apply_filter(std::string_view name, const Value& value, const Arguments& arguments, Budget& budget) {
  const Filter* filter = filter_named(name);
  if (!filter) throw InputError("the filter {:.40} is not implemented.", name);
  arguments.allow(filter->most_arguments, filter->names);
  return filter->run({value, arguments, budget});
}

bool apply_test(std::string_view name, const Value& value, std::span<const Value> arguments, Budget& budget) {
  if (name == "lower" || name == "upper") budget.spend(value.bytes());
  if (const std::optional<bool> result = arguments.empty() ? test_alone(name, value) : std::nullopt) return *result;
  if (arguments.size() == 1) {
    const Value& other = arguments[0];
    if (comparing_tests().contains(name)) {
      return apply_operator(comparing_tests().at(name), value, other, budget).truthy();
    }
    if (name == "divisibleby") return !apply_operator("%", value.number(), other, budget).truthy();
    if (name == "sameas") return value.type_name() == other.type_name() && apply_test("eq", value, arguments, budget);
  }
  throw InputError("the test {:.40} is not implemented with {}.", name, plural(arguments.size(), "argument"));
}

}  // namespace stagecoach::jinja
