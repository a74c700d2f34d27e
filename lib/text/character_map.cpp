#include "text/character_map.h"

#include <boost/archive/iterators/binary_from_base64.hpp>
#include <boost/archive/iterators/transform_width.hpp>
#include <cstring>

#include "base/error.h"
#include "text/unicode.h"

namespace stagecoach {
namespace {

[[noreturn]] void refuse_map() { throw InputError("its precompiled_charsmap is damaged"); }

std::string bytes_of_base64(std::string_view text) {
  namespace archive = boost::archive::iterators;
  using Decoder = archive::transform_width<archive::binary_from_base64<std::string_view::const_iterator>, 8, 6>;
  if (text.size() % 4 != 0) refuse_map();
  try {
    std::string bytes(Decoder(text.begin()), Decoder(text.end()));
    bytes.resize((text.find_last_not_of('=') + 1) * 6 / 8);
    return bytes;
  } catch (const archive::dataflow_exception&) {
    refuse_map();
  }
}

// The fields of a unit of the trie.
size_t offset_of(std::uint32_t unit) { return (unit >> 10) << ((unit & 0x200) >> 6); }
std::uint32_t label_of(std::uint32_t unit) { return unit & 0x800000ff; }
bool has_leaf(std::uint32_t unit) { return (unit & 0x100) != 0; }
size_t value_of(std::uint32_t unit) { return unit & 0x7fffffff; }

}  // namespace

CharacterMap CharacterMap::from_base64(std::string_view text) { return CharacterMap(bytes_of_base64(text)); }

CharacterMap::CharacterMap(std::string bytes) : bytes_(std::move(bytes)) {
  std::uint32_t trie_bytes = 0;
  if (bytes_.size() >= sizeof(trie_bytes)) std::memcpy(&trie_bytes, bytes_.data(), sizeof(trie_bytes));
  replacements_ = sizeof(trie_bytes) + trie_bytes;
  if (trie_bytes < sizeof(std::uint32_t) || replacements_ > bytes_.size()) refuse_map();
  if (!is_utf8(std::string_view(bytes_).substr(replacements_))) refuse_map();
  trie_.resize(trie_bytes / sizeof(std::uint32_t));
  std::memcpy(trie_.data(), &bytes_[sizeof(trie_bytes)], trie_.size() * sizeof(std::uint32_t));
}

std::optional<std::string_view> CharacterMap::replacement(std::string_view text) const {
  // Unicode's longest compatibility decomposition has 33 bytes.
  constexpr size_t kMostBytes = 64;
  size_t node = offset_of(trie_[0]);
  for (const char next : text) {
    const auto byte = static_cast<unsigned char>(next);
    node ^= byte;
    if (byte == 0 || node >= trie_.size() || label_of(trie_[node]) != byte) break;
    const std::uint32_t unit = trie_[node];
    node ^= offset_of(unit);
    if (!has_leaf(unit)) continue;
    const size_t start = node < trie_.size() ? replacements_ + value_of(trie_[node]) : bytes_.size();
    if (start >= bytes_.size() || (bytes_[start] & 0xc0) == 0x80) refuse_map();
    const std::string_view found(&bytes_[start]);
    if (found.size() > kMostBytes) refuse_map();
    return found;
  }
  return std::nullopt;
}

std::string CharacterMap::apply(std::string_view text) const {
  constexpr size_t kMostClusterBytes = 5;
  std::string result;
  result.reserve(text.size());
  for_each_grapheme(text, [&](std::string_view cluster) {
    if (const auto whole = cluster.size() <= kMostClusterBytes ? replacement(cluster) : std::nullopt) {
      result += *whole;
      return;
    }
    while (!cluster.empty()) {
      const std::string_view character = cluster.substr(0, first_character(cluster).bytes);
      result += replacement(character).value_or(character);
      cluster.remove_prefix(character.size());
    }
  });
  return result;
}

}  // namespace stagecoach
