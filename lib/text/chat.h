#pragma once

#include "base/function_ref.h"
#include "text/value.h"

namespace stagecoach {

/// A conversation, as templates are given it.
struct Chat {
  /// Each has a "role" and a string for "content", and may have "reasoning_content", "tool_calls" and other keys.
  List turns;
  /// For each turn, whether it is a target.
  std::vector<bool> learnt{};
  Value tools{};
  /// The template's other variables, such as "enable_thinking".
  Dict variables{};
  /// For a run that began under snapshot format 1 or 2, which keeps the tokens that it had.
  bool as_second_release = false;

  void add(std::string_view role, Value content, bool is_learnt = false) {
    turns.emplace_back(Dict{{"role", role}, {"content", std::move(content)}});
    learnt.push_back(is_learnt);
  }
  /// With only its first turns.
  Chat first(size_t count) const {
    Chat part = *this;
    part.turns.resize(count);
    return part;
  }
};

inline bool is_assistant(const Value& turn) { return turn["role"].string() == "assistant"; }

/// A chat's text. With `prompts`, the start of the assistant's next turn follows it.
using ChatWriter = FunctionRef<std::string(const Chat& chat, bool prompts)>;

}  // namespace stagecoach
