#include "text/unigram.h"

#include <algorithm>

#include "text/unicode.h"

namespace stagecoach {
namespace {

/// How far SentencePiece puts an unknown character below the least likely piece.
constexpr double kUnknownPenalty = 10;

}  // namespace

Unigram::Unigram(std::vector<double> scores, const Vocabulary& vocabulary, Token unknown)
    : scores_(std::move(scores)),
      vocabulary_(vocabulary),
      unknown_(unknown),
      unknown_score_(std::ranges::min(scores_) - kUnknownPenalty) {
  for (size_t id = 0; id < vocabulary.size(); ++id) {
    longest_piece_ = std::max(longest_piece_, vocabulary.bytes(static_cast<Token>(id)).size());
  }
}

void Unigram::encode(std::string_view word, std::vector<Token>& ids) const {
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
    for (size_t bytes = first; bytes <= std::min(rest.size(), std::max(first, longest_piece_)); ++bytes) {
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
