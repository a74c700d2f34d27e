#pragma once

#include <string>
#include <vector>

#include "base/file.h"

namespace stagecoach {

/// The words given for one option. Each reading throws an `InputError` that names the option, and
/// says what would work, if the words are not of its kind.
class Argument {
 public:
  static constexpr size_t kMostCount = 1'000'000'000;

  /// `form` is the value's name in the help. If it lists words between bars, those are the choices.
  Argument(std::string name, std::string form, std::vector<std::string> words)
      : name_(std::move(name)), form_(std::move(form)), words_(std::move(words)) {}

  const std::string& word() const { return words_.front(); }
  /// The word, which must not be empty.
  const std::string& text() const;
  std::vector<fs::path> paths() const;
  size_t count(size_t least = 1, size_t most = kMostCount) const;
  double number() const;
  double positive() const;
  /// In [0, 1).
  double fraction() const;
  size_t bytes() const;
  double seconds() const;
  /// The place of the word among the choices.
  size_t choice() const;
  /// The pieces between commas, of all the words.
  std::vector<Argument> items() const;

  [[noreturn]] void refuse(std::string_view wanted) const;

 private:
  std::string name_;
  std::string form_;
  std::vector<std::string> words_;
};

/// Keeps the tables of options short.
using Arg = const Argument&;

}  // namespace stagecoach
