#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <utility>

namespace stagecoach {

/// A failure that is not the user's input: exit status 1.
class Error : public std::runtime_error {
 public:
  template <typename... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

/// A bad option or file: exit status 2. The message names it, and says what would work.
class InputError : public Error {
 public:
  using Error::Error;
};

/// An `InputError` that a file would have prevented.
class MissingFile : public InputError {
 public:
  MissingFile(std::string file, std::string_view message) : InputError("{}", message), path(std::move(file)) {}
  std::string path;
};

/// Runs `work`, and puts `place` before the message of any `InputError`.
template <typename Work>
auto at_place(std::string_view place, const Work& work) {
  try {
    return work();
  } catch (const InputError& error) {
    throw InputError("{}: {}", place, error.what());
  }
}

/// The schedule library does not know `InputError`, and reports bad input as `std::invalid_argument`.
inline bool is_bad_input(const std::exception& error) {
  return dynamic_cast<const InputError*>(&error) || dynamic_cast<const std::invalid_argument*>(&error);
}

inline int exit_status(const std::exception& error) { return is_bad_input(error) ? 2 : 1; }

}  // namespace stagecoach
