#pragma once

#include <span>

#include "base/error.h"
#include "text/value.h"

// What a template can do with values, as Python and Jinja do it. A misuse is an `InputError`.

namespace stagecoach::jinja {

/// The work that one rendering may still do. A step is an expression, an item, or 16 bytes handled.
class Budget {
 public:
  explicit Budget(size_t steps) : limit_(steps) {}

  void spend(size_t steps) {
    spent_ += steps;
    if (spent_ > limit_) throw InputError("it takes more than the limit of {} steps.", limit_);
  }
  void spend_on(const Value& value) { spend(1 + value.bytes() / 16); }

 private:
  size_t limit_;
  size_t spent_ = 0;
};

struct Arguments {
  List positional;
  std::vector<std::pair<std::string, Value>> named{};

  /// The argument at that place, or else the one with that name, or else `fallback`.
  Value get(size_t index, std::string_view name, const Value& fallback = {}) const;
  /// Throws unless there are so few, and each name is one of `names`, which are separated by spaces.
  void allow(size_t most, std::string_view names = "") const;
};

/// A list's items, a dict's keys or a string's characters, as a list. What is undefined has none.
Value items_of(const Value& value, Budget& budget);
size_t length_of(const Value& value, Budget& budget);
/// `object[key]`, and `object.name`, which prefers a method. Undefined if there is none.
Value item_of(const Value& object, const Value& key, Budget& budget);
Value attribute_of(const Value& object, std::string_view name, Budget& budget);
Value slice_of(const Value& object, const Value& start, const Value& stop, const Value& step, Budget& budget);
/// A dict's members as tuples.
List pairs_of(const Value& dict);

/// Any binary operator but `and` and `or`.
Value apply_operator(std::string_view sign, const Value& left, const Value& right, Budget& budget);
bool is_less(const Value& left, const Value& right, Budget& budget);
std::string escape_html(std::string_view text);

bool has_method(const Value& object, std::string_view name);
Value call_method(const Value& object, std::string_view name, const Arguments& arguments, Budget& budget);
Value apply_filter(std::string_view name, const Value& value, const Arguments& arguments, Budget& budget);
bool apply_test(std::string_view name, const Value& value, std::span<const Value> arguments, Budget& budget);

}  // namespace stagecoach::jinja
