#include "kernels/attention_head.h"

#include <cmath>

#include "kernels/strips.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/attention_head.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stagecoach::HWY_NAMESPACE {

/// The queries whose scores exist at once.
constexpr size_t kStrip = 48;

/// Calls `body(v, visible)` with each vector of [0, count), where `visible` clears the lanes from `count` on.
/// Rows of scores are padded, so the last vector is whole.
template <typename Body>
HWY_INLINE void for_scores(size_t count, const Body& body) {
  WholeVector v{0};
  for (; v.at + kLanes <= count; v.at += kLanes) body(v, [](Vec x, Vec /*hidden*/) HWY_ATTR { return x; });
  if (v.at == count) return;
  body(v, [&](Vec x, Vec hidden) HWY_ATTR { return hn::IfThenElse(hn::FirstN(kFloats, count - v.at), x, hidden); });
}

HWY_INLINE void clear_beyond(float* row, size_t count, size_t end) {
  for (WholeVector v{round_up(count, kLanes)}; v.at < end; v.at += kLanes) v.store(splat(0), row);
}

HWY_INLINE void cap_scores(float cap, size_t count, float* scores) {
  for (WholeVector v{0}; cap > 0 && v.at < count; v.at += kLanes) {
    v.store(hn::Mul(tanh_of(hn::Mul(v.load(scores), splat(1 / cap))), splat(cap)), scores);
  }
}

/// `seen`, from the start of its first panel. The panels start at key `first`.
Range from_panel(Range seen, size_t first) { return {seen.begin - (seen.begin - first) % kPanelCols, seen.end}; }

/// A head's rows are short and far apart, so the CPU does not see them coming. Each product of a strip therefore
/// fetches a part of what comes next: the next strip, or else the start of the next head, whose columns follow.
struct Lookahead {
  Range queries;
  Range strip;

  static ConstMatrix next_head(ConstMatrix head) { return head.slice_cols({head.cols, 2 * head.cols}); }

  /// Of a matrix with a row for each query.
  ConstMatrix next_strip(ConstMatrix head) const {
    return strip.end < queries.end ? head.slice_rows(run_from(strip.end, kStrip, queries.end))
                                   : next_head(head).slice_rows(run_from(queries.begin, kStrip, queries.end));
  }
  /// This strip's share of the next head's `keys`.
  ConstMatrix next_keys(ConstMatrix head, Range keys) const {
    return next_head(head.slice_rows(keys))
        .slice_rows(share(keys.size(), ceil_div(queries.size(), kStrip), (strip.begin - queries.begin) / kStrip));
  }
};

/// One query's softmax over its scores for `keys`, which end with the last that it sees. Each step waits for the one
/// before, so a strip takes each step for all its queries in turn.
struct Softmax {
  size_t query = 0;
  Range keys;
  float* scores = nullptr;
  float maximum = 0;
  float total = 0;

  HWY_INLINE void find_maximum(const HeadInputs& inputs) {
    cap_scores(inputs.soft_cap, keys.size(), scores);
    std::fill_n(scores, inputs.seen_by(query).begin - keys.begin, kLowest);
    Vec most = splat(kLowest);
    for_scores(keys.size(),
               [&](auto v, auto visible) HWY_ATTR { most = hn::Max(most, visible(v.load(scores), splat(kLowest))); });
    maximum = max_of(most);
  }

  /// Leaves weights that add up to `total`, before any dropout.
  HWY_INLINE void weigh(const Dropout& dropout) {
    Vec sum = splat(0);
    for_scores(keys.size(), [&](auto v, auto visible) HWY_ATTR {
      const Vec weight = visible(exponential(hn::Sub(v.load(scores), splat(maximum))), splat(0));
      sum = hn::Add(sum, weight);
      v.store(weight, scores);
    });
    total = sum_of(sum);
    if (!dropout.active()) return;
    const std::uint64_t seed = dropout.key.bits(query);
    for (WholeVector v{0}; v.at < keys.size(); v.at += kLanes) {
      v.store(hn::Mul(v.load(scores), dropout_factors(seed, keys.begin + v.at, dropout.rate)), scores);
    }
  }

  HWY_INLINE void finish(Matrix attended, float* log_sums) const {
    scale_row(attended.row(query), attended.cols, 1 / total);
    log_sums[query] = maximum + std::log(total);
  }
};

void forward(const HeadInputs& inputs, Range queries, Matrix attended, float* log_sums, float* scratch) {
  const Range seen = inputs.seen_by(queries);
  Strips whole(inputs.engine, scratch);
  const Panels keys_t = whole.right(transposed(inputs.keys.slice_rows(seen)));
  const Panels values = whole.right(as_is(inputs.values.slice_rows(seen)));
  for (size_t first = queries.begin; first < queries.end; first += kStrip) {
    const Range rows = run_from(first, kStrip, queries.end);
    const Range wanted = inputs.seen_by(rows);
    if (wanted.size() == 0) continue;
    const size_t start = from_panel(wanted, seen.begin).begin;
    const size_t skipped = start - seen.begin;
    const size_t visible = wanted.end - start;
    Strips strip = whole;
    const Matrix scores = strip.take(rows.size(), visible);
    const Lookahead ahead{queries, rows};
    strip.fetching(ahead.next_strip(inputs.queries))
        .multiply(strip.left(inputs.queries.slice_rows(rows)), keys_t.from_col(skipped), scores, inputs.scale);
    Softmax all[kStrip];
    size_t count = 0;
    for (size_t i = 0; i < rows.size(); ++i) {
      const Range own = inputs.seen_by(first + i);
      const Range keys{start, own.size() > 0 ? own.end : start};
      clear_beyond(scores.row(i), keys.size(), visible);
      if (own.size() > 0) (all[count++] = {first + i, keys, scores.row(i)}).find_maximum(inputs);
    }
    for (Softmax& one : std::span(all, count)) one.weigh(inputs.dropout);
    strip.fetching(ahead.next_strip(attended))
        .multiply(strip.left(scores), values.from_row(skipped, inputs.engine), attended.slice_rows(rows));
    for (const Softmax& one : std::span(all, count)) one.finish(attended, log_sums);
  }
}

/// In the rows' order. Several vectors' sums stay in registers together.
HWY_INLINE void sum_weighted_rows(ConstMatrix rows, const float* weights, float* out) {
  constexpr size_t kVectors = 4;
  size_t col = 0;
  for (; col + kVectors * kLanes <= rows.cols; col += kVectors * kLanes) {
    Vec sums[kVectors] = {splat(0), splat(0), splat(0), splat(0)};
    for (size_t row = 0; row < rows.rows; ++row) {
#pragma GCC unroll 4
      for (size_t j = 0; j < kVectors; ++j) {
        sums[j] = hn::MulAdd(splat(weights[row]), WholeVector{col + j * kLanes}.load(rows.row(row)), sums[j]);
      }
    }
#pragma GCC unroll 4
    for (size_t j = 0; j < kVectors; ++j) WholeVector{col + j * kLanes}.store(sums[j], out);
  }
  std::fill(out + col, out + rows.cols, 0.0F);
  for (size_t row = 0; row < rows.rows && col < rows.cols; ++row) {
    add_scaled(weights[row], rows.row(row) + col, rows.cols - col, out + col);
  }
}

void forward_in_place(const HeadInputs& inputs, Range queries, Matrix attended, float* log_sums, float* scores) {
  const size_t dim = inputs.queries.cols;
  for (size_t query = queries.begin; query < queries.end; ++query) {
    const Range keys = inputs.seen_by(query);
    for (size_t key = keys.begin; key < keys.end; ++key) {
      scores[key - keys.begin] = inputs.scale * dot(inputs.queries.row(query), inputs.keys.row(key), dim);
    }
    Softmax softmax{query, keys, scores};
    softmax.find_maximum(inputs);
    softmax.weigh(inputs.dropout);
    sum_weighted_rows(inputs.values.slice_rows(keys), scores, attended.row(query));
    softmax.finish(attended, log_sums);
  }
}

void merge(const HeadInputs& inputs, ConstMatrix part, const float* part_log_sums, Matrix attended, float* log_sums) {
  for (size_t query = 0; query < part.rows; ++query) {
    if (inputs.seen_by(query).size() == 0) continue;
    const float most = std::max(log_sums[query], part_log_sums[query]);
    const float before = std::exp(log_sums[query] - most);
    const float added = std::exp(part_log_sums[query] - most);
    scale_row(attended.row(query), part.cols, before / (before + added));
    add_scaled(added / (before + added), part.row(query), part.cols, attended.row(query));
    log_sums[query] = most + std::log(before + added);
  }
}

/// Turns one query's scores into its weights, and the weights' gradient into the scores'.
/// `expected` is the mean of the weights' gradient under the weights.
HWY_INLINE void differentiate_softmax(const HeadInputs& inputs, size_t query, Range keys, float log_sum, float expected,
                                      float* scores, float* grads) {
  const Dropout dropout = inputs.dropout;
  const float cap = inputs.soft_cap;
  const std::uint64_t seed = dropout.active() ? dropout.key.bits(query) : 0;
  const Range seen = inputs.seen_by(query);
  const size_t count = std::clamp(seen.end, keys.begin, keys.end) - keys.begin;
  cap_scores(cap, count, scores);
  for_scores(count, [&](auto v, auto visible) HWY_ATTR {
    const Vec score = v.load(scores);
    const Vec weight = exponential(hn::Sub(score, splat(log_sum)));
    const Vec kept = dropout.active() ? dropout_factors(seed, keys.begin + v.at, dropout.rate) : splat(1);
    Vec grad = hn::Mul(weight, hn::MulSub(v.load(grads), kept, splat(expected)));
    if (cap > 0) grad = hn::Mul(grad, hn::NegMulAdd(hn::Mul(score, score), splat(1 / (cap * cap)), splat(1)));
    v.store(visible(hn::Mul(weight, kept), splat(0)), scores);
    v.store(visible(grad, splat(0)), grads);
  });
  const size_t hidden = std::clamp(seen.begin, keys.begin, keys.end) - keys.begin;
  std::fill_n(scores, hidden, 0.0F);
  std::fill_n(grads, hidden, 0.0F);
  clear_beyond(scores, count, keys.size());
  clear_beyond(grads, count, keys.size());
}

void backward(const HeadInputs& inputs, const HeadResults& results, Range queries, Range keys, HeadGradients sums,
              float* scratch) {
  const bool diagonal = inputs.visible.empty() && queries == keys;
  for (size_t key = keys.begin; key < keys.end && diagonal; ++key) {
    std::fill_n(sums.keys.row(key), sums.keys.cols, 0.0F);
    std::fill_n(sums.values.row(key), sums.values.cols, 0.0F);
  }
  Strips whole(inputs.engine, scratch);
  const Panels keys_t = whole.right(transposed(inputs.keys.slice_rows(keys)));
  const Panels values_t = whole.right(transposed(inputs.values.slice_rows(keys)));
  const Panels all_keys = whole.right(as_is(inputs.keys.slice_rows(keys)));
  for (size_t first = queries.begin; first < queries.end; first += kStrip) {
    const Range rows = run_from(first, kStrip, queries.end);
    const Range wanted = common_part(inputs.seen_by(rows), keys);
    if (wanted.size() == 0) continue;
    const Range visible = from_panel(wanted, keys.begin);
    const size_t skipped = visible.begin - keys.begin;
    const ConstMatrix own_queries = inputs.queries.slice_rows(rows);
    const ConstMatrix grad_out = results.grad_attended.slice_rows(rows);
    Strips strip = whole;
    const Matrix scores = strip.take(rows.size(), visible.size());
    const Matrix grads = strip.take(rows.size(), visible.size());
    const Lookahead ahead{queries, rows};
    // Each product's own factors are given back after it.
    const auto product = [&](ConstMatrix upcoming, const auto& body) { body(Strips(strip).fetching(upcoming)); };
    product(ahead.next_strip(results.attended),
            [&](Strips& own) { own.multiply(own.left(own_queries), keys_t.from_col(skipped), scores, inputs.scale); });
    product(ahead.next_strip(inputs.queries),
            [&](Strips& own) { own.multiply(own.left(grad_out), values_t.from_col(skipped), grads); });
    for (size_t i = 0; i < rows.size(); ++i) {
      const float expected = dot(grad_out.row(i), results.attended.row(first + i), grad_out.cols);
      differentiate_softmax(inputs, first + i, visible, results.log_sums[first + i], expected, scores.row(i),
                            grads.row(i));
    }
    product(ahead.next_keys(inputs.keys, keys),
            [&](Strips& own) { own.add_outer_products(scores, grad_out, sums.values.slice_rows(visible), 1); });
    product(ahead.next_keys(inputs.values, keys), [&](Strips& own) {
      own.add_outer_products(grads, own_queries, sums.keys.slice_rows(visible), inputs.scale);
    });
    product(ahead.next_strip(results.grad_attended), [&](Strips& own) {
      own.multiply(own.left(grads), all_keys.from_row(skipped, inputs.engine), sums.queries.slice_rows(rows),
                   inputs.scale, !diagonal);
    });
  }
}

}  // namespace stagecoach::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stagecoach {

HWY_EXPORT(forward);
HWY_EXPORT(forward_in_place);
HWY_EXPORT(merge);
HWY_EXPORT(backward);

size_t head_forward_floats(size_t keys, size_t head_dim) {
  using HWY_NAMESPACE::kStrip;
  return Strips::right_floats(head_dim, keys) + Strips::right_floats(keys, head_dim) +
         Strips::tile_floats(kStrip, keys) + Strips::left_floats(kStrip, keys) + Strips::left_floats(kStrip, head_dim);
}

size_t head_backward_floats(size_t all_keys, size_t head_dim) {
  using HWY_NAMESPACE::kStrip;
  const size_t keys = std::min(all_keys, kAttentionChunk);
  return 2 * Strips::right_floats(head_dim, keys) + Strips::right_floats(keys, head_dim) +
         2 * Strips::tile_floats(kStrip, keys) + Strips::left_floats(kStrip, std::max(keys, head_dim)) +
         Strips::right_floats(kStrip, head_dim);
}

void head_forward(const HeadInputs& inputs, Range queries, Matrix attended, float* log_sums, float* scratch) {
  HWY_DYNAMIC_DISPATCH(forward)(inputs, queries, attended, log_sums, scratch);
}

void head_forward_in_place(const HeadInputs& inputs, Range queries, Matrix attended, float* log_sums, float* scratch) {
  HWY_DYNAMIC_DISPATCH(forward_in_place)(inputs, queries, attended, log_sums, scratch);
}

void head_merge(const HeadInputs& inputs, ConstMatrix part, const float* part_log_sums, Matrix attended,
                float* log_sums) {
  HWY_DYNAMIC_DISPATCH(merge)(inputs, part, part_log_sums, attended, log_sums);
}

void head_backward(const HeadInputs& inputs, const HeadResults& results, Range queries, Range keys, HeadGradients sums,
                   float* scratch) {
  HWY_DYNAMIC_DISPATCH(backward)(inputs, results, queries, keys, sums, scratch);
}

}  // namespace stagecoach
#endif
