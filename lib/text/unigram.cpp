#include "text/unigram.h"

#include <algorithm>
#include <bit>

#include "text/unicode.h"

namespace stagecoach {
namespace {

/// How far SentencePiece puts an unknown character below the least likely piece.
constexpr double kUnknownPenalty = 10;
constexpr size_t kFilterBitsPerPiece = 32;

/// The hash of a text, from that of the text without its last byte.
constexpr std::uint64_t extended(std::uint64_t hash, char byte) {
  return (hash + static_cast<unsigned char>(byte) + 1) * 0x9e3779b97f4a7c15;
}

}  // namespace

Unigram::Unigram(std::vector<double> scores, const Vocabulary& vocabulary, Token unknown)
    : scores_(std::move(scores)),
      vocabulary_(vocabulary),
      unknown_(unknown),
      unknown_score_(std::ranges::min(scores_) - kUnknownPenalty),
      starts_(std::bit_ceil(kFilterBitsPerPiece * vocabulary.size())),
      stays_whole_(vocabulary.size()) {
  for (size_t id = 0; id < vocabulary.size(); ++id) {
    const std::string_view piece = vocabulary.bytes(static_cast<Token>(id));
    longest_piece_ = std::max(longest_piece_, piece.size());
    for (std::uint64_t hash = 0; const char byte : piece) starts_[place_of(hash = extended(hash, byte))] = true;
  }
}

void Unigram::encode(std::string_view word, std::vector<Token>& ids) const {
  const std::optional<Token> id = vocabulary_.find(word);
  if (!id) return cut(word, ids);
  std::atomic<bool>& whole = stays_whole_[static_cast<size_t>(*id)];
  if (whole.load(std::memory_order_relaxed)) return ids.push_back(*id);
  cut(word, ids);
  if (ids.back() == *id && *id != unknown_) whole.store(true, std::memory_order_relaxed);
}

void Unigram::cut(std::string_view word, std::vector<Token>& ids) const {
  // For each offset, the best cut of the text before it: its score, and its last piece.
  struct Cut {
    double score = 0;
    std::uint32_t bytes = 0;
    Token id = 0;
  };
  std::vector<Cut> best(word.size() + 1);
  for (size_t start = 0; start < word.size();) {
    const auto offer = [&](size_t bytes, Token id, double score) {
      const Cut cut{best[start].score + score, static_cast<std::uint32_t>(bytes), id};
      if (Cut& held = best[start + bytes]; held.bytes == 0 || cut.score > held.score) held = cut;
    };
    const std::string_view rest = word.substr(start);
    const size_t first = first_character(rest).bytes;
    std::uint64_t hash = 0;
    for (size_t bytes = 1; bytes <= std::min(rest.size(), std::max(first, longest_piece_)); ++bytes) {
      hash = extended(hash, rest[bytes - 1]);
      if (bytes > first && !starts_[place_of(hash)]) break;
      if (bytes < rest.size() && (rest[bytes] & 0xc0) == 0x80) continue;
      if (const std::optional<Token> id = vocabulary_.find(rest.substr(0, bytes))) {
        offer(bytes, *id, scores_[static_cast<size_t>(*id)]);
      } else if (bytes == first) {
        offer(bytes, unknown_, unknown_score_);
      }
    }
    start += first;
  }
  const auto before = std::ssize(ids);
  for (size_t end = word.size(); end > 0; end -= best[end].bytes) {
    const bool fused = best[end].id == unknown_ && end < word.size() && ids.back() == unknown_;
    if (!fused) ids.push_back(best[end].id);
  }
  std::reverse(ids.begin() + before, ids.end());
}

}  // namespace stagecoach
