#pragma once

#include <string>
#include <string_view>

namespace stagecoach {

/// Whether a standard stream, such as STDOUT_FILENO, ends at a terminal.
bool is_terminal(int stream);
/// Gives the processes that this one starts its own answers to that. `mpirun` puts its pipes and terminals in between.
void pass_on_terminals();

/// `text` with whatever could act on a terminal escaped: control characters other than tabs and line ends, those that
/// reorder text, and bytes that are not UTF-8. A character's escape is JSON's, so JSON keeps its meaning.
std::string printable(std::string_view text);

/// How many bytes at the end of `text` begin a character that is not complete.
size_t incomplete_tail(std::string_view text);

/// Writes the one line that says why a command failed.
void print_error(std::string_view message);

}  // namespace stagecoach
