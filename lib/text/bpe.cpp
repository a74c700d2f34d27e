#include "text/bpe.h"

#include <algorithm>
#include <bit>
#include <iterator>

#include "base/error.h"

namespace stagecoach {
namespace {

/// Bytes of a long word that are merged at a time. Among long tokens it is more, as two are always merged again.
constexpr size_t kLeastStep = 48;

}  // namespace

Bpe::Bpe(const BpeSpec& spec, std::string_view where)
    : vocabulary_(spec.texts, spec.ids), merges_(std::bit_ceil(spec.merges.size() + 1)) {
  const Token unknown = vocabulary_.find(bytes_of_token(spec.unknown)).value_or(kDropped);
  for (size_t byte = 0; byte < byte_ids_.size(); ++byte) {
    byte_ids_[byte] = vocabulary_.find(std::string(1, static_cast<char>(byte))).value_or(unknown);
  }

  for (size_t i = 0; i < spec.merges.size(); i += 2) {
    const auto id_of = [&](const std::string& bytes) {
      if (const std::optional<Token> id = vocabulary_.find(bytes)) return *id;
      throw InputError("{} is not a valid tokenizer: its merge \"{:.40} {:.40}\" needs a token that it lacks.", where,
                       spec.merges[i], spec.merges[i + 1]);
    };
    const std::string left = bytes_of_token(spec.merges[i]);
    const std::string right = bytes_of_token(spec.merges[i + 1]);
    const Merge pair{id_of(left), id_of(right), static_cast<std::uint32_t>(i / 2)};
    merges_[slot_of(pair.left, pair.right)] = pair;
    results_.push_back(id_of(left + right));
  }

  whole_.assign(vocabulary_.size(), spec.ignore_merges);
  std::vector<Token> ids;
  std::vector<Symbol> scratch;
  for (size_t id = 0; id < whole_.size() && !spec.ignore_merges; ++id) {
    ids.clear();
    encode(vocabulary_.bytes(static_cast<Token>(id)), ids, scratch);
    whole_[id] = ids.size() == 1 && static_cast<size_t>(ids[0]) == id;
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
  for (const char byte : text) symbols.push_back({id_of_byte(byte), 1, kNoRank});
  const auto first = symbols.end() - std::ssize(text);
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
    const size_t end = std::min(start + step, word.size());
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
  if (const std::optional<Token> id = vocabulary_.find(word); id && whole_[static_cast<size_t>(*id)]) {
    ids.push_back(*id);
    return;
  }
  const auto has_token = [&](char byte) { return id_of_byte(byte) != kDropped; };
  std::string known;
  if (!std::ranges::all_of(word, has_token)) {
    std::ranges::copy_if(word, std::back_inserter(known), has_token);
    word = known;
  }
  scratch.clear();
  merge_in_steps(word, scratch);
  for (const Symbol& symbol : scratch) ids.push_back(symbol.id);
}

}  // namespace stagecoach
