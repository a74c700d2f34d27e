#pragma once

#include <cstdint>
#include <string_view>

namespace stagecoach {

enum class AnswerKind : std::uint8_t { kFreeText, kLabels, kJson };

constexpr std::string_view to_string(AnswerKind kind) {
  return kind == AnswerKind::kLabels ? "labels" : kind == AnswerKind::kJson ? "JSON" : "free text";
}

}  // namespace stagecoach
