#include "data/split_names.h"

#include <algorithm>
#include <map>

#include "base/strings.h"

namespace stagecoach {

NamedSplit split_in(const fs::path& path) {
  using enum SplitName;
  static const std::map<std::string_view, SplitName> kWords{
      {"train", kTraining},   {"training", kTraining}, {"validation", kValidation},
      {"valid", kValidation}, {"val", kValidation},    {"dev", kValidation},
      {"test", kTest},        {"testing", kTest},      {"eval", kTest},
      {"evaluation", kTest}};
  NamedSplit found;
  fs::path above;
  for (const fs::path& part : path) {
    // A space parts no words here, since "blood test results.txt" is no split.
    std::string name = lower_case(part.string());
    std::ranges::replace_if(
        name, [](char sign) { return std::string_view("-._0123456789\"'").find(sign) != std::string_view::npos; }, '/');
    for (std::string_view word : split(name, '/')) {
      const bool is_first = word.data() == name.data();
      for (const std::string_view ending : {"set", "data"}) {
        word.remove_suffix(word.ends_with(ending) ? ending.size() : 0);
      }
      if (kWords.contains(word)) found = {kWords.at(word), above, is_first};
    }
    above /= part;
  }
  return found;
}

}  // namespace stagecoach
