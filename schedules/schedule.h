#pragma once

#include <cstddef>
#include <stdexcept>
#include <string>
#include <vector>

namespace stagecoach {

/// Every stage runs, for every microbatch, F and then either B, or I and then W.
enum class ActionKind {
  kForward,   ///< F
  kBackward,  ///< B: both gradients at once
  kInput,     ///< I: the gradient of the stage's input, which the stage before waits for
  kWeight,    ///< W: the gradient of the stage's weights, which only the optimizer waits for
};

/// 'F', 'B', 'I' or 'W'.
char letter(ActionKind kind);

struct Action {
  size_t stage = 0;
  ActionKind kind = ActionKind::kForward;
  size_t microbatch = 0;

  bool operator==(const Action&) const = default;
};

/// The action as a schedule file spells it: stage, kind, microbatch, such as "0B0".
std::string to_string(const Action& action);

/// A schedule, or a request for one, that cannot run. It is always a fault of the input.
class ScheduleError : public std::invalid_argument {
 public:
  using std::invalid_argument::invalid_argument;
};

/// What each rank does in one step, in order. The counts are read off the actions, in one pass over them.
struct Schedule {
  std::string name;                          ///< a generator's name or a file's path; errors start with it
  std::vector<std::vector<Action>> actions;  ///< per rank
  /// So many of the last microbatches are *prefixes*: they hold tokens that the others continue, and each continues the
  /// prefixes before it. On every stage, a parent's F comes before its children's, and its I or B after theirs.
  size_t prefixes = 0;
  /// If more than 1, its actions are places for the pieces of microbatches that have up to so many, as pieces.h says.
  size_t pieces = 1;

  size_t ranks() const { return actions.size(); }
  size_t stages() const;
  /// With the prefixes.
  size_t microbatches() const;
  /// The rank of each stage. Validate a schedule from a file first: this allocates by its highest stage.
  std::vector<size_t> placement() const;
};

/// Keeps the actions of the first `microbatches` microbatches of a schedule without prefixes. An action there waits
/// only for actions of its own microbatch, so a valid schedule stays valid.
Schedule truncated(const Schedule& schedule, size_t microbatches);

}  // namespace stagecoach
