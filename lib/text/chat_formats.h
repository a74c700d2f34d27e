#pragma once

#include <span>
#include <string>
#include <string_view>

namespace stagecoach {

/// A chat is `start`, then for each turn: before_role, role, after_role, content, end_of_turn, after_turn.
struct TurnMarkers {
  std::string_view start;
  std::string_view before_role;
  std::string_view after_role;
  std::string_view end_of_turn;
  std::string_view after_turn;
  bool trims_content;
};

struct ChatFormat {
  std::string_view name;
  TurnMarkers markers;
  std::string_view default_system{};   ///< the system turn of a chat that starts without one
  std::string_view system_preamble{};  ///< starts the first system turn, which every chat then has
  bool reasoning = false;              ///< Qwen3's <think> block, kept only after the user's last turn
};

std::span<const ChatFormat> chat_formats();

std::string to_jinja(const ChatFormat& format);

/// The format that a model's Jinja template writes, or null.
const ChatFormat* recognise_chat_format(std::string_view jinja);

}  // namespace stagecoach
