#include "hub/model_id.h"

#include <algorithm>

#include "base/strings.h"
#include "hub/file_names.h"

namespace stagecoach::hub {
namespace {

constexpr size_t kCommitLength = 40;
constexpr size_t kLongestIdentifier = 96;

bool is_digit(char c) { return '0' <= c && c <= '9'; }
bool is_word_character(char c) { return is_digit(c) || ('a' <= c && c <= 'z') || ('A' <= c && c <= 'Z') || c == '_'; }

}  // namespace

std::optional<ModelId> ModelId::parse(std::string_view text) {
  const size_t at = text.find('@');
  const auto parts = split(text.substr(0, at), '/');
  if (parts.size() != 2 || !std::ranges::all_of(parts, is_identifier)) return std::nullopt;
  ModelId id{std::string(parts[0]), std::string(parts[1])};
  if (at != std::string_view::npos) id.revision = text.substr(at + 1);
  if (!std::ranges::all_of(split(id.revision, '/'), is_plain_file_name)) return std::nullopt;
  return id;
}

bool is_commit(std::string_view text) {
  return text.size() == kCommitLength &&
         std::ranges::all_of(text, [](char c) { return is_digit(c) || ('a' <= c && c <= 'f'); });
}

bool is_identifier(std::string_view text) {
  if (text.empty() || text.size() > kLongestIdentifier) return false;
  if (!is_word_character(text.front()) || !is_word_character(text.back())) return false;
  if (text.find("--") != std::string_view::npos || text.find("..") != std::string_view::npos) return false;
  return std::ranges::all_of(text, [](char c) { return is_word_character(c) || c == '-' || c == '.'; });
}

}  // namespace stagecoach::hub
