#include "kernels/delta_rule.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/strips.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/delta_rule.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stagecoach::HWY_NAMESPACE {

// In a chunk, let G be the running sum of g, D[i][j] = e^(G[i] - G[j]) for j <= i, and S the state before it. Then what
// each token writes to the state is a row of U:
//
//   (I + A) U = beta (V - e^G K S),  where A = beta D (K K^T) below the diagonal
//   output    = e^G Q S + P U,       where P = D (Q K^T)
//   next S    = e^G[last] S + (D[last] K)^T U

/// One value head of one sequence.
struct DeltaHead {
  ConstMatrix queries;
  ConstMatrix keys;
  ConstMatrix values;
  /// One column each.
  ConstMatrix betas;
  ConstMatrix decays;
};

DeltaHead head_in(const DeltaShape& shape, ConstMatrix qkv, ConstMatrix rates, size_t head) {
  const size_t key = head / (shape.value_heads / shape.key_heads) * shape.key_dim;
  const auto cols = [](ConstMatrix all, size_t first, size_t count) { return all.slice_cols({first, first + count}); };
  return {cols(qkv, key, shape.key_dim), cols(qkv, shape.key_width() + key, shape.key_dim),
          cols(qkv, 2 * shape.key_width() + head * shape.value_dim, shape.value_dim), cols(rates, head, 1),
          cols(rates, shape.value_heads + head, 1)};
}

void scale_into(const float* x, size_t count, float factor, float* y) {
  for_vectors(count, [&](auto v) HWY_ATTR { v.store(hn::Mul(v.load(x), splat(factor)), y); });
}

/// y -= the sum over `others` of weights[j * step] * rows[j], kept in registers.
void subtract_rows(const float* weights, size_t step, Range others, ConstMatrix rows, float* y) {
  constexpr size_t kAtOnce = 4;
  size_t col = 0;
  for (; col + kAtOnce * kLanes <= rows.cols; col += kAtOnce * kLanes) {
    Vec sums[kAtOnce];
    for (size_t n = 0; n < kAtOnce; ++n) sums[n] = WholeVector{col + n * kLanes}.load(y);
    for (size_t j = others.begin; j < others.end; ++j) {
#pragma GCC unroll 4
      for (size_t n = 0; n < kAtOnce; ++n) {
        sums[n] = hn::NegMulAdd(splat(weights[j * step]), WholeVector{col + n * kLanes}.load(rows.row(j)), sums[n]);
      }
    }
    for (size_t n = 0; n < kAtOnce; ++n) WholeVector{col + n * kLanes}.store(sums[n], y);
  }
  for (size_t j = others.begin; j < others.end && col < rows.cols; ++j) {
    add_scaled(-weights[j * step], rows.row(j) + col, rows.cols - col, y + col);
  }
}

/// Smaller factors change nothing, and their products would be denormal, which is slow.
constexpr float kLeastExponent = -30;
float decay_of(float exponent) { return exponent < kLeastExponent ? 0 : std::exp(exponent); }

/// The values of one chunk, in a thread's scratch.
class DeltaChunk {
 public:
  DeltaChunk(const DeltaHead& head, Range rows, Strips scratch)
      : count_(rows.size()),
        key_dim_(head.keys.cols),
        value_dim_(head.values.cols),
        values_(head.values.slice_rows(rows)),
        strips_(scratch) {
    q_ = strips_.take(count_, key_dim_);
    k_ = strips_.take(count_, key_dim_);
    float sum = 0;
    for (size_t i = 0; i < count_; ++i) {
      query_scales_[i] = unit(head.queries.row(rows.begin + i), query_length(), q_.row(i));
      key_scales_[i] = unit(head.keys.row(rows.begin + i), 1, k_.row(i));
      betas_[i] = *head.betas.row(rows.begin + i);
      sums_[i] = sum += *head.decays.row(rows.begin + i);
      decays_[i] = decay_of(sum);
    }
    d_ = strips_.take(count_, count_);
    for (size_t i = 0; i < count_; ++i) {
      for (WholeVector v{0}; v.at < count_; v.at += kLanes) {
        const Vec exponent = hn::Sub(splat(sums_[i]), v.load(sums_.data()));
        const Vec factor = hn::IfThenZeroElse(hn::Lt(exponent, splat(kLeastExponent)), exponential(exponent));
        v.store(hn::IfThenElseZero(hn::FirstN(kFloats, std::min(kLanes, i + 1 - std::min(i + 1, v.at))), factor),
                d_.row(i));
      }
    }
    a_ = decayed(k_, k_);
  }

  /// Writes U.
  void solve(ConstMatrix state, Matrix u) const {
    product(as_is(k_), as_is(state), u);
    std::array<float, kDeltaChunk> weights{};
    for (size_t i = 0; i < count_; ++i) {
      float* row = u.row(i);
      for_vectors(value_dim_, [&](auto v) HWY_ATTR {
        v.store(hn::Mul(hn::NegMulAdd(splat(decays_[i]), v.load(row), v.load(values_.row(i))), splat(betas_[i])), row);
      });
      scale_into(a_.row(i), i, betas_[i], weights.data());
      subtract_rows(weights.data(), 1, {0, i}, u, row);
    }
  }

  void write_output(ConstMatrix state, ConstMatrix u, Matrix output) {
    product(as_is(scaled(q_, decays_.data())), as_is(state), output);
    product(as_is(decayed(q_, k_)), as_is(u), output, true);
  }

  /// `next` may be `state`.
  void advance(ConstMatrix state, ConstMatrix u, Matrix next) {
    for (size_t row = 0; row < key_dim_; ++row) {
      scale_into(state.row(row), value_dim_, decays_[count_ - 1], next.row(row));
    }
    product(transposed(scaled(k_, d_.row(count_ - 1))), as_is(u), next, true);
  }

  /// Turns `grad_state` from the next state's gradient into `state`'s. Adds to the gradients of queries and keys, and
  /// writes the others.
  struct Gradients {
    Matrix queries, keys, values, betas, decays;
  };
  void backward(ConstMatrix state, ConstMatrix u, ConstMatrix grad_output, Matrix grad_state, const Gradients& grads) {
    const size_t last = count_ - 1;
    std::array<float, kDeltaChunk> grad_sums{};
    const Matrix grad_q = strips_.take(count_, key_dim_);
    const Matrix grad_k = strips_.take(count_, key_dim_);
    const Matrix grad_u = strips_.take(count_, value_dim_);
    const Matrix by_key = strips_.take(count_, key_dim_);
    const Matrix pairs = strips_.take(count_, count_);

    // Through the next state.
    const Matrix kept_keys = scaled(k_, d_.row(last));
    product(as_is(kept_keys), as_is(grad_state), grad_u);
    product(as_is(u), transposed(grad_state), grad_k);
    for (size_t i = 0; i < count_; ++i) {
      const float along = dot(kept_keys.row(i), grad_k.row(i), key_dim_);
      grad_sums[i] -= along;
      grad_sums[last] += along;
      scale_row(grad_k.row(i), key_dim_, d_.row(last)[i]);
    }
    for (size_t row = 0; row < key_dim_; ++row) {
      scale_row(grad_state.row(row), value_dim_, decays_[last]);
      grad_sums[last] += dot(grad_state.row(row), state.row(row), value_dim_);
    }

    // Through the output.
    const Matrix p = decayed(q_, k_);
    product(transposed(p), as_is(grad_output), grad_u, true);
    product(transposed(scaled(q_, decays_.data())), as_is(grad_output), grad_state, true);
    product(as_is(grad_output), transposed(state), grad_q);
    product(as_is(grad_output), transposed(u), pairs);
    for (size_t i = 0; i < count_; ++i) {
      scale_row(grad_q.row(i), key_dim_, decays_[i]);
      grad_sums[i] += dot(grad_q.row(i), q_.row(i), key_dim_);
      undecay(i, p.row(i), 1, pairs.row(i), grad_sums.data());
    }
    product(as_is(pairs), as_is(k_), grad_q, true);
    product(transposed(pairs), as_is(q_), grad_k, true);

    // Through the solve. `grad_u` becomes the right side's gradient, and `grad_v` is that times beta.
    const Matrix grad_v = strips_.take(count_, value_dim_);
    for (size_t i = count_; i-- > 0;) {
      subtract_rows(a_.data + i, a_.stride, {i + 1, count_}, grad_v, grad_u.row(i));
      scale_into(grad_u.row(i), value_dim_, betas_[i], grad_v.row(i));
    }
    product(as_is(grad_u), transposed(u), pairs);
    product(as_is(grad_u), transposed(state), by_key);
    for (size_t i = 0; i < count_; ++i) {
      pairs.row(i)[i] = 0;
      const float remembered = decays_[i] * dot(by_key.row(i), k_.row(i), key_dim_);
      *grads.betas.row(i) =
          dot(grad_u.row(i), values_.row(i), value_dim_) - remembered - dot(pairs.row(i), a_.row(i), count_);
      grad_sums[i] -= betas_[i] * remembered;
      add_scaled(-betas_[i] * decays_[i], by_key.row(i), key_dim_, grad_k.row(i));
      undecay(i, a_.row(i), -betas_[i], pairs.row(i), grad_sums.data());
      std::copy_n(grad_v.row(i), value_dim_, grads.values.row(i));
      scale_row(grad_v.row(i), value_dim_, -decays_[i]);
    }
    product(as_is(pairs), as_is(k_), grad_k, true);
    product(transposed(pairs), as_is(k_), grad_k, true);
    product(transposed(k_), as_is(grad_v), grad_state, true);

    float later = 0;
    for (size_t i = count_; i-- > 0;) {
      *grads.decays.row(i) = later += grad_sums[i];
      add_unit_gradient(q_.row(i), query_length(), query_scales_[i], grad_q.row(i), grads.queries.row(i));
      add_unit_gradient(k_.row(i), 1, key_scales_[i], grad_k.row(i), grads.keys.row(i));
    }
  }

 private:
  float query_length() const { return 1 / std::sqrt(static_cast<float>(key_dim_)); }

  /// Scales x to `length`, and returns the factor.
  float unit(const float* x, float length, float* y) const {
    const float factor = length / std::sqrt(dot(x, x, key_dim_) + 1e-6F);
    scale_into(x, key_dim_, factor, y);
    return factor;
  }

  void add_unit_gradient(const float* y, float length, float factor, const float* grad_y, float* grad_x) const {
    add_scaled(factor, grad_y, key_dim_, grad_x);
    add_scaled(-factor * dot(y, grad_y, key_dim_) / (length * length), y, key_dim_, grad_x);
  }

  void product(Factor a, Factor b, Matrix c, bool accumulate = false) const {
    Strips own = strips_;
    const ConstMatrix left = a.stored.floats();
    own.multiply({a.transposed ? LeftWords::columns_of(left) : LeftWords::rows_of(left), a.cols()}, own.right(b), c, 1,
                 accumulate);
  }

  Matrix scaled(ConstMatrix x, const float* factors) {
    const Matrix y = strips_.take(x.rows, x.cols);
    for (size_t i = 0; i < x.rows; ++i) scale_into(x.row(i), x.cols, factors[i], y.row(i));
    return y;
  }

  /// D (a b^T)
  Matrix decayed(ConstMatrix a, ConstMatrix b) {
    const Matrix c = strips_.take(count_, count_);
    product(as_is(a), transposed(b), c);
    for (size_t i = 0; i < count_; ++i) {
      for_vectors(count_, [&](auto v) HWY_ATTR { v.store(hn::Mul(v.load(c.row(i)), v.load(d_.row(i))), c.row(i)); });
    }
    return c;
  }

  /// `factor` times `grad` is the gradient of row i of a `decayed`. Makes it that of a b^T, and adds to G's.
  void undecay(size_t i, const float* row, float factor, float* grad, float* grad_sums) const {
    Vec total = splat(0);
    for_vectors(count_, [&](auto v) HWY_ATTR {
      const Vec own = hn::Mul(v.load(grad), splat(factor));
      const Vec along = hn::Mul(own, v.load(row));
      total = hn::Add(total, along);
      v.store(hn::Sub(v.load(grad_sums), along), grad_sums);
      v.store(hn::Mul(own, v.load(d_.row(i))), grad);
    });
    grad_sums[i] += sum_of(total);
  }

  size_t count_;
  size_t key_dim_;
  size_t value_dim_;
  ConstMatrix values_;
  Strips strips_;
  /// `a_` is A without beta, and with a diagonal that is never used.
  Matrix q_, k_, d_, a_;
  std::array<float, kDeltaChunk> query_scales_{}, key_scales_{}, betas_{}, sums_{}, decays_{};
};

void clear(Matrix x) {
  for (size_t row = 0; row < x.rows; ++row) std::fill_n(x.row(row), x.cols, 0.0F);
}

/// y = x, or zeros if that is empty.
void assign(ConstMatrix x, Matrix y) {
  if (x.empty()) return clear(y);
  for (size_t row = 0; row < y.rows && x.data != y.data; ++row) std::copy_n(x.row(row), y.cols, y.row(row));
}

/// One value head's part of a state, which may be empty.
template <typename View>
View state_of(const DeltaShape& shape, View all, size_t head) {
  return all.empty() ? all : all.slice_rows({head * shape.key_dim, (head + 1) * shape.key_dim});
}

void delta_head_forward(const DeltaShape& shape, ConstMatrix qkv, ConstMatrix rates, size_t index, const DeltaRun& run,
                        Matrix output, float* memory) {
  const DeltaHead head = head_in(shape, qkv, rates, index);
  Strips scratch(Engine::kFloats, memory);
  const Matrix state = run.end.empty() ? scratch.take(shape.key_dim, shape.value_dim) : state_of(shape, run.end, index);
  assign(state_of(shape, run.start, index), state);
  const Matrix all_u = scratch.take(kDeltaChunk, shape.value_dim);
  for (size_t first = 0; first < qkv.rows; first += kDeltaChunk) {
    const Range rows = run_from(first, kDeltaChunk, qkv.rows);
    const Matrix u = all_u.slice_rows({0, rows.size()});
    DeltaChunk chunk(head, rows, scratch);
    chunk.solve(state, u);
    chunk.write_output(state, u, output.slice_rows(rows));
    chunk.advance(state, u, state);
  }
}

/// All the value heads of one key head, since they add to the same gradients.
void delta_group_backward(const DeltaShape& shape, Matrix qkv, Matrix rates, size_t key_head, const DeltaRun& run,
                          ConstMatrix grad_output, float* memory) {
  const size_t group = shape.value_heads / shape.key_heads;
  const size_t chunks = ceil_div(qkv.rows, kDeltaChunk);
  Strips scratch(Engine::kFloats, memory);
  const Matrix states = scratch.take(chunks * shape.key_dim, shape.value_dim);
  const Matrix grad_state = scratch.take(shape.key_dim, shape.value_dim);
  const Matrix u = scratch.take(qkv.rows, shape.value_dim);
  const Matrix grad_queries = scratch.take(qkv.rows, shape.key_dim);
  const Matrix grad_keys = scratch.take(qkv.rows, shape.key_dim);
  const auto state = [&](size_t chunk) { return states.slice_rows(share(states.rows, chunks, chunk)); };
  const auto rows_of = [&](size_t chunk) { return run_from(chunk * kDeltaChunk, kDeltaChunk, qkv.rows); };
  // Each gradient takes the place of its value, once that has been read for the last time.
  const auto place_of = [](ConstMatrix x) { return Matrix{const_cast<float*>(x.data), x.rows, x.cols, x.stride}; };
  for (const Matrix& sum : {grad_queries, grad_keys}) clear(sum);

  for (size_t index = key_head * group; index < (key_head + 1) * group; ++index) {
    const DeltaHead head = head_in(shape, qkv, rates, index);
    assign(state_of(shape, run.start, index), state(0));
    for (size_t at = 0; at < chunks; ++at) {
      DeltaChunk chunk(head, rows_of(at), scratch);
      chunk.solve(state(at), u.slice_rows(rows_of(at)));
      if (at + 1 < chunks) chunk.advance(state(at), u.slice_rows(rows_of(at)), state(at + 1));
    }
    assign(state_of(shape, run.end, index), grad_state);
    const ConstMatrix grad = grad_output.slice_cols({index * shape.value_dim, (index + 1) * shape.value_dim});
    for (size_t at = chunks; at-- > 0;) {
      const Range rows = rows_of(at);
      DeltaChunk(head, rows, scratch)
          .backward(state(at), u.slice_rows(rows), grad.slice_rows(rows), grad_state,
                    {grad_queries.slice_rows(rows), grad_keys.slice_rows(rows), place_of(head.values).slice_rows(rows),
                     place_of(head.betas).slice_rows(rows), place_of(head.decays).slice_rows(rows)});
    }
    if (!run.end.empty()) assign(grad_state, state_of(shape, run.end, index));
  }
  const DeltaHead shared = head_in(shape, qkv, rates, key_head * group);
  for (size_t row = 0; row < qkv.rows; ++row) {
    std::copy_n(grad_queries.row(row), shape.key_dim, place_of(shared.queries).row(row));
    std::copy_n(grad_keys.row(row), shape.key_dim, place_of(shared.keys).row(row));
  }
}

}  // namespace stagecoach::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stagecoach {

HWY_EXPORT(delta_head_forward);
HWY_EXPORT(delta_group_backward);

size_t delta_rule_scratch_bytes(const DeltaShape& shape, size_t longest, size_t threads) {
  const size_t side = std::max({shape.key_dim, shape.value_dim, kDeltaChunk});
  const size_t chunk = 7 * Strips::tile_floats(kDeltaChunk, shape.key_dim) +
                       2 * Strips::tile_floats(kDeltaChunk, shape.value_dim) +
                       4 * Strips::tile_floats(kDeltaChunk, kDeltaChunk) + Strips::right_floats(side, side);
  const size_t states = Strips::tile_floats((ceil_div(longest, kDeltaChunk) + 1) * shape.key_dim, shape.value_dim);
  return float_bytes(threads, chunk + states + Strips::tile_floats(longest, shape.value_dim) +
                                  2 * Strips::tile_floats(longest, shape.key_dim));
}

void delta_rule_forward(const Workspace& workspace, const DeltaShape& shape, DeltaRuns runs, ConstMatrix qkv,
                        ConstMatrix rates, Matrix output) {
  Tensor scratch = workspace.floats(workspace.threads.count(), delta_rule_scratch_bytes(shape, 0, 1) / sizeof(float));
  workspace.threads.for_each(runs.count * shape.value_heads, [&](size_t task, size_t thread) {
    const DeltaRun run = runs.at(task / shape.value_heads);
    const size_t head = task % shape.value_heads;
    HWY_DYNAMIC_DISPATCH(delta_head_forward)
    (shape, qkv.slice_rows(run.rows), rates.slice_rows(run.rows), head, run,
     output.slice_rows(run.rows).slice_cols({head * shape.value_dim, (head + 1) * shape.value_dim}),
     scratch.matrix().row(thread));
  });
}

void delta_rule_backward(const Workspace& workspace, const DeltaShape& shape, DeltaRuns runs, Matrix qkv, Matrix rates,
                         ConstMatrix grad_output) {
  size_t longest = 0;
  for (size_t index = 0; index < runs.count; ++index) longest = std::max(longest, runs.at(index).rows.size());
  Tensor scratch =
      workspace.floats(workspace.threads.count(), delta_rule_scratch_bytes(shape, longest, 1) / sizeof(float));
  workspace.threads.for_each(runs.count * shape.key_heads, [&](size_t task, size_t thread) {
    const DeltaRun run = runs.at(task / shape.key_heads);
    if (run.rows.size() == 0) return;
    HWY_DYNAMIC_DISPATCH(delta_group_backward)
    (shape, qkv.slice_rows(run.rows), rates.slice_rows(run.rows), task % shape.key_heads, run,
     grad_output.slice_rows(run.rows), scratch.matrix().row(thread));
  });
}

}  // namespace stagecoach
#endif
