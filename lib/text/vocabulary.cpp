#include "text/vocabulary.h"

#include <algorithm>
#include <array>
#include <bit>

#include "base/hash.h"
#include "text/unicode.h"

namespace stagecoach {
namespace {

constexpr Token kFree = -1;

/// Printable Latin-1 stands for itself. The other 68 bytes, in order, are the code points from 256.
constexpr auto kByteOfCode = [] {
  std::array<int, 256 + 68> table{};
  size_t next = 256;
  for (int byte = 0; byte < 256; ++byte) {
    const bool printable = (byte > 0x20 && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
    table[static_cast<size_t>(byte)] = printable ? byte : -1;
    if (!printable) table[next++] = byte;
  }
  return table;
}();

std::optional<std::string> unspell(std::string_view spelling) {
  std::string bytes;
  while (!spelling.empty()) {
    const Character character = first_character(spelling);
    const auto code = static_cast<size_t>(character.code);
    if (code >= kByteOfCode.size() || kByteOfCode[code] < 0) return std::nullopt;
    bytes += static_cast<char>(kByteOfCode[code]);
    spelling.remove_prefix(character.bytes);
  }
  return bytes;
}

}  // namespace

std::string bytes_of_token(std::string_view spelling) { return unspell(spelling).value_or(std::string(spelling)); }

Vocabulary::Vocabulary(const StringList& spellings, std::span<const Token> ids, Spelling spelling)
    : slots_(std::bit_ceil(2 * ids.size() + 1), kFree) {
  std::vector<std::string_view> by_id(static_cast<size_t>(*std::ranges::max_element(ids)) + 1);
  for (size_t i = 0; i < ids.size(); ++i) by_id[static_cast<size_t>(ids[i])] = spellings[i];
  for (size_t id = 0; id < by_id.size(); ++id) {
    const std::optional<std::string> bytes = spelling == Spelling::kPlain ? std::string(by_id[id]) : unspell(by_id[id]);
    bytes_.push_back(bytes ? std::string_view(*bytes) : by_id[id]);
    // No text is ever merged into a token that is spelled some other way.
    if (bytes && !bytes->empty()) slots_[slot_of(*bytes)] = static_cast<Token>(id);
  }
}

std::string_view Vocabulary::bytes(Token id) const {
  return static_cast<size_t>(id) < size() ? bytes_[static_cast<size_t>(id)] : std::string_view();
}

size_t Vocabulary::slot_of(std::string_view bytes) const {
  const size_t mask = slots_.size() - 1;
  size_t slot = hash_text(bytes) & mask;
  while (slots_[slot] != kFree && bytes_[static_cast<size_t>(slots_[slot])] != bytes) slot = (slot + 1) & mask;
  return slot;
}

std::optional<Token> Vocabulary::find(std::string_view bytes) const {
  const Token id = slots_[slot_of(bytes)];
  return id == kFree ? std::nullopt : std::optional(id);
}

}  // namespace stagecoach
