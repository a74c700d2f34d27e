#include "kernels/attention_tiles.h"

#include <map>

#include "kernels/attention_head.h"

namespace stagecoach {
namespace {

/// A span sees a chain's rows up to `end`. A *chain* is spans in adjacent rows, each of which continues the one before.
struct Sight {
  size_t span;
  size_t end;
};

/// By the first span of each chain.
std::map<size_t, std::vector<Sight>> sights_of(const SpanTree& tree, Range spans) {
  std::map<size_t, std::vector<Sight>> chains;
  for (size_t span = spans.begin; span < spans.end; ++span) {
    for (size_t seen = span; seen != SpanTree::kNoParent; seen = tree.parents[seen]) {
      const size_t end = tree.rows(seen).end;
      const size_t first = tree.spans_in(tree.microbatch_of(seen)).begin;
      while (seen > first && tree.parents[seen] == seen - 1) --seen;
      chains[seen].push_back({span, end});
    }
  }
  return chains;
}

/// Part `index` of `whole`, which is cut evenly into parts of at most `most`.
Range even_part(Range whole, size_t most, size_t index) {
  const Range part = share(whole.size(), ceil_div(whole.size(), most), index);
  return {whole.begin + part.begin, whole.begin + part.end};
}

}  // namespace

AttentionTiles::AttentionTiles(Sequences spans, Queries wanted, size_t window, size_t side)
    : side_(side), free_from_(spans.tokens()) {
  const SpanTree& tree = *spans.tree;
  const size_t base = tree.first_row(spans.microbatch);
  std::vector<bool> asks(spans.tokens(), wanted == Queries::kAll);
  for (const SpanTree::Target& target : tree.targets_in(spans.microbatch)) asks[static_cast<size_t>(target.row)] = true;

  for (const auto& [chain, sights] : sights_of(tree, tree.spans_in(spans.microbatch))) {
    const Range queries{tree.rows(sights.front().span).begin - base, tree.rows(sights.back().span).end - base};
    std::vector<Range> visible(queries.size());
    for (const auto [span, end] : sights) {
      const Range rows = tree.rows(span);
      for (size_t row = rows.begin; row < rows.end; ++row) {
        // From the chain's first position to the query's own.
        const size_t reach = tree.parts[span].first_position + row - rows.begin + 1 - tree.parts[chain].first_position;
        const size_t first = tree.rows(chain).begin;
        if (asks[row - base]) {
          visible[row - base - queries.begin] =
              common_part({first + reach - std::min(reach, window), first + reach}, {first, end});
        }
      }
    }
    cut(tree.microbatch_of(chain), queries, visible);
  }
}

void AttentionTiles::cut(size_t microbatch, Range queries, std::span<const Range> visible) {
  const Range keys = hull_of(visible);
  for (size_t column = 0; column < ceil_div(keys.size(), side_); ++column) {
    const Range some_keys = even_part(keys, side_, column);
    const auto seen_by = [&](size_t query) { return common_part(visible[query - queries.begin], some_keys); };
    size_t round = 0;
    for (size_t line = 0; line < ceil_div(queries.size(), side_); ++line) {
      Tile tile{some_keys, microbatch, even_part(queries, side_, line), {}};
      while (tile.queries.size() > 0 && seen_by(tile.queries.begin).size() == 0) ++tile.queries.begin;
      while (tile.queries.size() > 0 && seen_by(tile.queries.end - 1).size() == 0) --tile.queries.end;
      if (tile.queries.size() == 0) continue;
      for (size_t query = tile.queries.begin; query < tile.queries.end; ++query) {
        const Range seen = seen_by(query);
        tile.visible.push_back(seen.size() > 0 ? Range{seen.begin - some_keys.begin, seen.end - some_keys.begin}
                                               : Range{});
      }
      const std::span<size_t> free_from = std::span(free_from_).subspan(tile.queries.begin, tile.queries.size());
      round = std::max(round, std::ranges::max(free_from));
      if (round == rounds_.size()) rounds_.emplace_back();
      rounds_[round].push_back(std::move(tile));
      std::ranges::fill(free_from, ++round);
    }
  }
}

}  // namespace stagecoach
