#include "text/bpe.h"

#include <algorithm>
#include <bit>
#include <iterator>
#include <utility>

#include "base/error.h"
#include "text/unicode.h"

namespace stagecoach {
namespace {

/// Bytes of a long word that are merged at a time. Among long tokens it is more, as two are always merged again.
constexpr size_t kLeastStep = 48;

}  // namespace

Bpe::Bpe(const BpeSpec& spec, std::string_view where)
    : vocabulary_(spec.texts, spec.ids, spec.spelling),
      plain_(spec.spelling == Spelling::kPlain),
      fuse_unknown_(spec.fuse_unknown),
      merges_(std::bit_ceil(spec.merges.size() + 1)) {
  const auto unspelled = [&](std::string_view text) { return plain_ ? std::string(text) : bytes_of_token(text); };
  unknown_ = vocabulary_.find(unspelled(spec.unknown)).value_or(kDropped);
  find_fallbacks(spec, where);
  // Only a whole word is looked up.
  joins_next_word_.fill(!plain_ || spec.ignore_merges);
  for (size_t i = 0; i < spec.merges.size(); i += 2) {
    const auto id_of = [&](const std::string& bytes) {
      if (const std::optional<Token> id = vocabulary_.find(bytes)) return *id;
      throw InputError("{} is not a valid tokenizer: its merge \"{:.40} {:.40}\" needs a token that it lacks.", where,
                       spec.merges[i], spec.merges[i + 1]);
    };
    const std::string left = unspelled(spec.merges[i]);
    const std::string right = unspelled(spec.merges[i + 1]);
    const Merge pair{id_of(left), id_of(right), static_cast<std::uint32_t>(i / 2)};
    merges_[slot_of(pair.left, pair.right)] = pair;
    results_.push_back(id_of(left + right));
    if (right.starts_with(kMetaspace)) joins_next_word_[static_cast<unsigned char>(left.back())] = true;
    const bool of_fallback = pair.left == unknown_ || pair.right == unknown_ ||
                             (left.size() == 6 && left.starts_with("<0x")) ||
                             (right.size() == 6 && right.starts_with("<0x"));
    if (plain_ && of_fallback && spec.byte_fallback) {
      throw InputError("{} merges \"{:.40}\" and \"{:.40}\", which stand for bytes. That is not implemented.", where,
                       left, right);
    }
  }

  whole_.assign(vocabulary_.size(), spec.ignore_merges);
  std::vector<Token> ids;
  std::vector<Symbol> scratch;
  for (size_t id = 0; id < whole_.size() && !spec.ignore_merges; ++id) {
    ids.clear();
    encode_word(vocabulary_.bytes(static_cast<Token>(id)), ids, scratch);
    whole_[id] = ids.size() == 1 && static_cast<size_t>(ids[0]) == id;
  }
}

void Bpe::find_fallbacks(const BpeSpec& spec, std::string_view where) {
  for (size_t byte = 0; byte < byte_ids_.size(); ++byte) {
    const std::string text = plain_ ? fmt::format("<0x{:02X}>", byte) : std::string(1, static_cast<char>(byte));
    byte_ids_[byte] =
        plain_ && !spec.byte_fallback ? kDropped : vocabulary_.find(text).value_or(plain_ ? kDropped : unknown_);
  }
  if (plain_ && unknown_ == kDropped && std::ranges::count(byte_ids_, kDropped) > 0) {
    throw InputError(
        "{} has no unk_token, and no byte_fallback for every byte, so it would drop some characters. "
        "Tokenize the text with another tool, and give the ids as a token file (.bin).",
        where);
  }
}

void Bpe::add_characters(std::string_view text, std::vector<Symbol>& symbols) const {
  const auto falls_back = [&](char byte) { return id_of_byte(byte) != kDropped; };
  for (std::string_view character; !text.empty(); text.remove_prefix(character.size())) {
    character = text.substr(0, first_character(text).bytes);
    const std::optional<Token> id = vocabulary_.find(character);
    if (id || !std::ranges::all_of(character, falls_back)) {
      symbols.push_back({id.value_or(unknown_), static_cast<std::uint32_t>(character.size()), kNoRank});
      continue;
    }
    for (const char byte : character) symbols.push_back({id_of_byte(byte), 1, kNoRank});
  }
}

size_t Bpe::slot_of(Token left, Token right) const {
  const std::uint64_t key = static_cast<std::uint64_t>(left) << 32 | static_cast<std::uint64_t>(right);
  const size_t mask = merges_.size() - 1;
  size_t slot = (key * 0x9e3779b97f4a7c15 >> 36) & mask;
  while (merges_[slot].rank != kNoRank && (merges_[slot].left != left || merges_[slot].right != right)) {
    slot = (slot + 1) & mask;
  }
  return slot;
}

void Bpe::merge(std::string_view text, std::vector<Symbol>& symbols) const {
  const std::ptrdiff_t before = std::ssize(symbols);
  if (plain_) {
    add_characters(text, symbols);
  } else {
    for (const char byte : text) symbols.push_back({id_of_byte(byte), 1, kNoRank});
  }
  const auto first = symbols.begin() + before;
  const auto rank_pair = [&](auto left) {
    left->rank = left + 1 == symbols.end() ? kNoRank : merges_[slot_of(left->id, left[1].id)].rank;
  };
  for (auto symbol = first; symbol != symbols.end(); ++symbol) rank_pair(symbol);
  while (symbols.end() - first > 1) {
    const auto best =
        std::min_element(first, symbols.end(), [](const Symbol& a, const Symbol& b) { return a.rank < b.rank; });
    if (best->rank == kNoRank) break;
    best->id = results_[best->rank];
    best->bytes += best[1].bytes;
    symbols.erase(best + 1);
    rank_pair(best);
    if (best != first) rank_pair(best - 1);
  }
}

// Tokens are a text's encoding exactly when each two neighbours are the encoding of their own bytes:
// the first merge to cross between them in the whole text would happen there too. So each step encodes
// more bytes together with the last few tokens, and goes further back only if that seam does not hold.
void Bpe::merge_in_steps(std::string_view word, std::vector<Symbol>& symbols) const {
  std::vector<Symbol> seam;
  for (size_t start = 0; start < word.size();) {
    const size_t step = symbols.empty() ? kLeastStep : std::max<size_t>(kLeastStep, 2 * symbols.back().bytes);
    size_t end = std::min(start + step, word.size());
    while (plain_ && character_start(word, end) != end) ++end;
    size_t kept = symbols.size();
    for (size_t back = 2;; back *= 2) {
      for (size_t i = 0; i < back && kept > 0; ++i) start -= symbols[--kept].bytes;
      symbols.resize(kept);
      merge(word.substr(start, end - start), symbols);
      if (kept == 0) break;
      const Symbol& left = symbols[kept - 1];
      seam.clear();
      merge(word.substr(start - left.bytes, left.bytes + symbols[kept].bytes), seam);
      if (seam.size() == 2 && seam[0].bytes == left.bytes) break;
    }
    start = end;
  }
}

void Bpe::encode(std::string_view word, std::vector<Token>& ids, std::vector<Symbol>& scratch) const {
  for (size_t at = 1; plain_ && (at = word.find(kMetaspace, at)) != std::string_view::npos; ++at) {
    if (joins_next_word_[static_cast<unsigned char>(word[at - 1])] ||
        (fuse_unknown_ && !vocabulary_.find(kMetaspace))) {
      continue;
    }
    encode_word(word.substr(0, at), ids, scratch);
    word.remove_prefix(std::exchange(at, 0));
  }
  encode_word(word, ids, scratch);
}

void Bpe::encode_word(std::string_view word, std::vector<Token>& ids, std::vector<Symbol>& scratch) const {
  if (const std::optional<Token> id = vocabulary_.find(word); id && whole_[static_cast<size_t>(*id)]) {
    ids.push_back(*id);
    return;
  }
  const auto has_token = [&](char byte) { return id_of_byte(byte) != kDropped; };
  std::string known;
  if (!plain_ && !std::ranges::all_of(word, has_token)) {
    std::ranges::copy_if(word, std::back_inserter(known), has_token);
    word = known;
  }
  scratch.clear();
  merge_in_steps(word, scratch);
  for (const Symbol& symbol : scratch) {
    const bool fused = fuse_unknown_ && symbol.id == unknown_ && &symbol != scratch.data() && ids.back() == unknown_;
    if (!fused) ids.push_back(symbol.id);
  }
}

}  // namespace stagecoach
