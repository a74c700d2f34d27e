#pragma once

#include <map>

#include "text/jinja/operations.h"

namespace stagecoach::jinja {

struct FilterCall {
  const Value& value;
  const Arguments& arguments;
  Budget& budget;

  Value get(size_t index, std::string_view name, const Value& fallback = {}) const {
    return arguments.get(index, name, fallback);
  }
  Value text() const {
    budget.spend(value.is_string() ? 0 : value.bytes());
    return value.is_string() ? value : Value(to_text(value));
  }
  List items() const {
    List all = items_of(value, budget).list();
    budget.spend(2 * all.size());
    return all;
  }
  Value method(std::string_view name) const { return call_method(text(), name, {arguments.positional}, budget); }
};
using Use = const FilterCall&;

struct Filter {
  size_t most_arguments;
  std::string_view names;
  Value (*run)(Use);
};

using Filters = std::map<std::string_view, Filter>;

/// Those that lay out text and numbers.
const Filters& text_filters();

}  // namespace stagecoach::jinja
