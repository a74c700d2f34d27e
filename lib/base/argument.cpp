#include "base/argument.h"

#include <algorithm>
#include <span>

#include "base/error.h"
#include "base/strings.h"
#include "base/units.h"

namespace stagecoach {

void Argument::refuse(std::string_view wanted) const {
  throw InputError("--{} cannot be {}. Use {}.", name_, shell_quote(word()), wanted);
}

const std::string& Argument::text() const {
  if (word().empty()) refuse(form_);
  return word();
}

std::vector<fs::path> Argument::paths() const {
  if (std::ranges::count(words_, "") > 0) throw InputError("--{} cannot be ''. Use {}.", name_, form_);
  return {words_.begin(), words_.end()};
}

size_t Argument::count(size_t least, size_t most) const {
  const std::optional<size_t> value = parse_count(word());
  if (!value || *value < least || *value > most) {
    refuse(fmt::format("a whole number from {} to {}", least, format_count(most)));
  }
  return *value;
}

double Argument::number() const {
  const std::optional<double> value = parse_number(word());
  if (!value || *value < 0) refuse("a number, 0 or more, such as 0.5 or 1e-3");
  return *value;
}

double Argument::positive() const {
  const std::optional<double> value = parse_number(word());
  if (!value || *value <= 0) refuse("a number above 0");
  return *value;
}

double Argument::fraction() const {
  const std::optional<double> value = parse_number(word());
  if (!value || *value < 0 || static_cast<float>(*value) >= 1) refuse("a number from 0 to below 1");
  return *value;
}

size_t Argument::bytes() const {
  const std::optional<size_t> value = parse_bytes(word());
  if (!value || *value == 0) refuse("a size such as 4GiB or 500MB");
  return *value;
}

double Argument::seconds() const {
  const std::optional<double> value = parse_duration(word());
  if (!value || *value <= 0) refuse("a duration such as 90s, 45m, 1h30m or 12:00:00");
  return *value;
}

size_t Argument::choice() const {
  const std::vector<std::string_view> choices = split(form_, '|');
  const auto found = std::ranges::find(choices, lower_case(word()));
  if (found == choices.end()) refuse("one of " + join({choices.begin(), choices.end()}, ", "));
  return static_cast<size_t>(found - choices.begin());
}

std::vector<Argument> Argument::items() const {
  std::vector<Argument> items;
  std::string all = text();
  for (const std::string& next : std::span(words_).subspan(1)) all += (all.ends_with(',') ? "" : ",") + next;
  for (const std::string_view piece : split(all, ',')) {
    items.emplace_back(name_, form_, std::vector{std::string(trim(piece))});
  }
  return items;
}

}  // namespace stagecoach
