#pragma once

#include "base/function_ref.h"
#include "text/value.h"

namespace stagecoach {

/// The variable by which many templates are told whether the assistant reasons before it answers.
inline constexpr const char* kThinkingVariable = "enable_thinking";

/// A conversation, as templates are given it.
struct Chat {
  /// Each has a "role" and a string for "content", and may have "reasoning_content", "tool_calls" and other keys.
  List turns;
  /// For each turn, whether it is a target.
  std::vector<bool> learnt{};
  Value tools{};
  /// The template's other variables, such as "enable_thinking".
  Dict variables{};

  void add(std::string_view role, Value content, bool is_learnt = false) {
    turns.emplace_back(Dict{{"role", role}, {"content", std::move(content)}});
    learnt.push_back(is_learnt);
  }
  /// With only its first turns.
  Chat first(size_t count) const {
    Chat part = *this;
    part.turns.resize(count);
    part.learnt.resize(count);
    return part;
  }
};

inline bool is_assistant(const Value& turn) { return turn["role"].string() == "assistant"; }

/// What a template may treat a turn by: a tag that its content starts with, and its last characters as they are
/// written.
struct TurnEdges {
  std::string opening;
  std::string ending;
};

/// Decides which turns share the header that follows them: those with the same opening, each after its own ending.
using EdgeRule = TurnEdges (*)(std::string_view content, TurnEdges found);
inline TurnEdges edges_as_found(std::string_view /*content*/, TurnEdges found) { return found; }

/// A chat's text. With `prompts`, the start of the assistant's next turn follows it.
using ChatWriter = FunctionRef<std::string(const Chat& chat, bool prompts)>;

}  // namespace stagecoach
