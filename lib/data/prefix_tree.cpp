#include "data/prefix_tree.h"

#include <limits>
#include <numeric>
#include <tuple>

#include "base/error.h"

namespace stagecoach {
namespace {

/// One sequence of a tree.
struct Member {
  size_t sequence;
  size_t microbatch;
  std::span<const Token> tokens;
  std::span<const Token> labels;
  size_t whole_length;
  bool is_long;
  /// How many of its tokens the prefix microbatches may hold, and how many they do.
  size_t limit;
  size_t depth = 0;
};

/// In the order of their tokens, so that those with the same start are neighbours.
using Members = std::vector<Member>;

size_t shared_by(const Member& a, const Member& b) {
  return a.is_long == b.is_long ? common_length(a.tokens, b.tokens) : 0;
}

Members members_of(const Batch& batch, Range microbatches, const Sharing& sharing) {
  const auto is_target = [](Token label) { return label != kNoTarget; };
  Members members;
  for (size_t microbatch = microbatches.begin; microbatch < microbatches.end; ++microbatch) {
    for (size_t s = batch.microbatch_starts[microbatch]; s < batch.microbatch_starts[microbatch + 1]; ++s) {
      const size_t whole = batch.offsets[s + 1] - batch.offsets[s];
      auto labels = std::span(batch.labels).subspan(batch.offsets[s], whole);
      while (labels.size() > 1 && !is_target(labels.back()) && !sharing.keeps_every_token) {
        labels = labels.first(labels.size() - 1);
      }
      // No microbatch may be left empty, and a pair's loss needs all its targets in one.
      size_t limit = labels.size() - 1;
      if (batch.sequences_per_sample > 1) {
        limit = std::min(limit, static_cast<size_t>(std::ranges::find_if(labels, is_target) - labels.begin()));
      }
      members.push_back({s, microbatch, std::span(batch.tokens).subspan(batch.offsets[s], labels.size()), labels, whole,
                         whole > sharing.long_after, limit});
    }
  }
  std::ranges::stable_sort(members, [](const Member& a, const Member& b) {
    return a.is_long != b.is_long ? b.is_long : std::ranges::lexicographical_compare(a.tokens, b.tokens);
  });
  return members;
}

/// Raises each depth to what the member shares with an earlier one of another microbatch.
template <typename Iterator>
void deepen(Iterator first, Iterator last) {
  struct Offer {
    size_t length = 0;
    size_t microbatch = SIZE_MAX;
  };
  // The best, and the best of the other microbatches.
  Offer best;
  Offer second;
  for (Iterator member = first; member != last; ++member) {
    const size_t shared = member == first ? 0 : shared_by(member[-1], *member);
    for (Offer* offer : {&best, &second}) offer->length = std::min(offer->length, shared);
    const bool own = best.microbatch == member->microbatch;
    member->depth = std::max(member->depth, std::min(member->limit, (own ? second : best).length));
    const Offer offer{member->limit, member->microbatch};
    if (offer.length >= best.length) {
      if (!own) second = best;
      best = offer;
    } else if (!own && offer.length > second.length) {
      second = offer;
    }
  }
}

/// The rows that the members' prefixes take together, if none is deeper than `deepest`.
size_t prefix_rows(const Members& members, size_t deepest = SIZE_MAX) {
  size_t rows = 0;
  size_t known = 0;
  for (size_t index = 0; index < members.size(); ++index) {
    if (index > 0) known = std::min(known, shared_by(members[index - 1], members[index]));
    const size_t depth = std::max(known, std::min(members[index].depth, deepest));
    rows += depth - known;
    known = depth;
  }
  return rows;
}

std::vector<Members> by_microbatch(const Members& members, Range microbatches) {
  std::vector<Members> groups(microbatches.size());
  for (const Member& member : members) groups[member.microbatch - microbatches.begin].push_back(member);
  return groups;
}

/// Lays out the rows, depth first, and then cuts them into spans.
class TreeWriter {
 public:
  TreeWriter(const Batch& batch, Range microbatches, const Members& members)
      : first_sequence_(batch.microbatch_starts[microbatches.begin]), last_rows_(members.size(), SpanTree::kNoParent) {
    const size_t first = batch.offsets[first_sequence_];
    const auto labels =
        std::span(batch.labels).first(batch.offsets[batch.microbatch_starts[microbatches.end]]).subspan(first);
    if (labels.size() > static_cast<size_t>(std::numeric_limits<Token>::max())) {
      throw InputError("a batch of {} tokens is too large to share prefixes in. Lower --batch-size.", labels.size());
    }
    tree_.targets.reserve(labels.size() - static_cast<size_t>(std::ranges::count(labels, kNoTarget)));
    size_t known = 0;
    for (size_t index = 0; index < members.size(); ++index) {
      if (index > 0) known = std::min(known, shared_by(members[index - 1], members[index]));
      add(members[index], {0, members[index].depth}, known);
      known = std::max(known, members[index].depth);
    }
    tree_.prefixes = prefix_pieces(tree_.tokens.size());
    for (size_t piece = 0; piece < tree_.prefixes; ++piece) {
      start_microbatch(share(tree_.tokens.size(), tree_.prefixes, piece).begin, first_sequence_);
    }

    for (const Members& group : by_microbatch(members, microbatches)) {
      start_microbatch(tree_.tokens.size(), batch.microbatch_starts[group.front().microbatch]);
      for (size_t index = 0; index < group.size(); ++index) {
        const Member& member = group[index];
        if (member.depth > 0) path_[member.depth - 1] = last_rows_[member.sequence - first_sequence_];
        const bool follows = index > 0 && group[index - 1].depth == member.depth;
        add(member, {member.depth, member.tokens.size()}, follows ? shared_by(group[index - 1], member) : 0);
      }
    }
    start_microbatch(tree_.tokens.size(), batch.microbatch_starts[microbatches.end]);
  }

  SpanTree finish() && {
    std::vector<size_t>& cuts = tree_.offsets = first_rows_;
    for (const Run& run : runs_) cuts.push_back(run.row);
    for (const Run& run : runs_) cuts.push_back(run.parent == SpanTree::kNoParent ? 0 : run.parent + 1);
    for (const size_t row : last_rows_) cuts.push_back(row + 1);
    std::ranges::sort(cuts);
    cuts.erase(std::unique(cuts.begin(), cuts.end()), cuts.end());

    const auto span_of = [&](size_t row) {
      return row == SpanTree::kNoParent ? row
                                        : static_cast<size_t>(std::ranges::upper_bound(cuts, row) - cuts.begin()) - 1;
    };
    for (const size_t row : std::span(cuts).first(cuts.size() - 1)) {
      const Run& run = std::ranges::upper_bound(runs_, row, {}, &Run::row)[-1];
      tree_.parts.push_back({run.part.first_position + row - run.row, run.part.whole_length});
      tree_.parents.push_back(span_of(row == run.row ? run.parent : row - 1));
    }
    for (const size_t row : last_rows_) tree_.last_spans.push_back(span_of(row));

    std::vector<SpanTree::Target>& targets = tree_.targets;
    std::ranges::sort(targets, {},
                      [](const SpanTree::Target& one) { return std::tuple(one.row, one.label, one.sequence); });
    for (size_t microbatch = 0, next = 0; microbatch < first_rows_.size(); ++microbatch) {
      tree_.starts[microbatch].span = span_of(first_rows_[microbatch]);
      tree_.starts[microbatch].target = next;
      for (; next < targets.size() && static_cast<size_t>(targets[next].row) < first_rows_[microbatch + 1]; ++next) {
        targets[next].row -= static_cast<Token>(first_rows_[microbatch]);
      }
    }
    return std::move(tree_);
  }

 private:
  /// Rows that were added at once. The first continues the row `parent`.
  struct Run {
    size_t row;
    size_t parent;
    Sequences::Part part;
  };

  void start_microbatch(size_t row, size_t sequence) {
    first_rows_.push_back(row);
    tree_.starts.push_back({.sequence = sequence});
  }

  /// Gives these positions of the member their rows. `path_` already has those before `known`.
  void add(const Member& member, Range positions, size_t known) {
    path_.resize(std::max(path_.size(), positions.end));
    if (const size_t first = std::max(known, positions.begin); first < positions.end) {
      runs_.push_back(
          {tree_.tokens.size(), first > 0 ? path_[first - 1] : SpanTree::kNoParent, {first, member.whole_length}});
      const std::span<size_t> rows = std::span(path_).subspan(first, positions.end - first);
      std::iota(rows.begin(), rows.end(), tree_.tokens.size());
      std::ranges::copy(member.tokens.subspan(first, rows.size()), std::back_inserter(tree_.tokens));
    }
    for (size_t position = positions.begin; position < positions.end; ++position) {
      const Token label = member.labels[position];
      if (label == kNoTarget) continue;
      tree_.targets.push_back({static_cast<Token>(path_[position]), label, static_cast<Token>(member.sequence)});
    }
    if (positions.size() > 0) last_rows_[member.sequence - first_sequence_] = path_[positions.end - 1];
  }

  size_t first_sequence_;
  /// Until `finish`, its targets' rows count from its start.
  SpanTree tree_;
  std::vector<Run> runs_;

  /// Of each microbatch, and of each sequence so far.
  std::vector<size_t> first_rows_;
  std::vector<size_t> last_rows_;
  /// The row of each position of the latest member.
  std::vector<size_t> path_;
};

/// The greatest depth from `least` on at which the prefixes take at most `most_rows`.
size_t deepest_within(const Members& members, size_t least, size_t most_rows) {
  for (size_t too_deep = std::ranges::max(members, {}, &Member::depth).depth + 1; least + 1 < too_deep;) {
    const size_t depth = (least + too_deep) / 2;
    (prefix_rows(members, depth) <= most_rows ? least : too_deep) = depth;
  }
  return least;
}

/// Returns whether the limits let it share all that it would.
bool grow_tree(const Batch& batch, Range microbatches, const Sharing& sharing, size_t certain, SpanTree& tree) {
  Members members = members_of(batch, microbatches, sharing);
  for (Member& member : members) member.depth = certain;
  deepen(members.begin(), members.end());
  deepen(members.rbegin(), members.rend());
  const auto cut_to = [&](size_t depth) {
    for (Member& member : members) member.depth = std::min(member.depth, depth);
  };

  size_t apart = 0;
  for (const Members& group : by_microbatch(members, microbatches)) apart += prefix_rows(group);
  if (apart < prefix_rows(members) + Sharing::kLeastSaving) cut_to(certain);
  const auto write = [&] {
    tree = {};
    tree = TreeWriter(batch, microbatches, members).finish();
    return tree.starts[tree.prefixes].span;
  };
  bool whole = true;
  const auto limit_to = [&](size_t depth) {
    whole = false;
    cut_to(depth);
  };
  // This comes first, so that the limits which a survey sets cannot change its outcome.
  if (sharing.keeps_states && write() > Sharing::kMostStates) limit_to(certain);
  if (prefix_rows(members) > sharing.most_prefix_tokens) {
    limit_to(deepest_within(members, certain, sharing.most_prefix_tokens));
  }
  if (write() > sharing.most_prefix_spans) {
    limit_to(certain);
    write();
  }
  return whole;
}

}  // namespace

bool grow_trees(Batch& batch, const Sharing& sharing, size_t certain_prefix) {
  batch.trees.assign(sharing.replicas, {});
  bool whole = true;
  for (size_t replica = 0; replica < std::min(sharing.replicas, batch.microbatches()); ++replica) {
    const Range microbatches = share(batch.microbatches(), sharing.replicas, replica);
    whole = grow_tree(batch, microbatches, sharing, certain_prefix, batch.trees[replica]) && whole;
  }
  return whole;
}

}  // namespace stagecoach
