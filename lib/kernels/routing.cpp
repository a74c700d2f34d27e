#include "kernels/routing.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <tuple>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/routing.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stagecoach::HWY_NAMESPACE {

void softmax_row(float* x, size_t count) { scale_row(x, count, 1 / exponentiate(x, count).second); }

void sigmoid_row(float* x, size_t count) {
  for_vectors(count, [&](auto v) HWY_ATTR { v.store(sigmoid_of(v.load(x)), x); });
}

void add_row(float factor, const float* x, size_t count, float* y) { add_scaled(factor, x, count, y); }

void copy_row(float factor, const float* x, size_t count, float* y) {
  for_vectors(count, [&](auto v) HWY_ATTR { v.store(hn::Mul(v.load(x), splat(factor)), y); });
}

float dot_rows(const float* a, const float* b, size_t count) { return dot(a, b, count); }

}  // namespace stagecoach::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stagecoach {

HWY_EXPORT(softmax_row);
HWY_EXPORT(sigmoid_row);
HWY_EXPORT(add_row);
HWY_EXPORT(copy_row);
HWY_EXPORT(dot_rows);

namespace {

void for_each_index(const Threads& threads, size_t count, FunctionRef<void(size_t)> body) {
  threads.for_ranges(count, 4, [&](Range mine) {
    for (size_t index = mine.begin; index < mine.end; ++index) body(index);
  });
}

size_t at(std::span<const Token> list, size_t index) { return static_cast<size_t>(list[index]); }

}  // namespace

void choose_experts(const Threads& threads, Routing routing, Matrix logits, std::span<const float> favour,
                    std::span<Token> experts, std::span<float> weights) {
  // Sigmoids may all be 0.
  constexpr float kLeastSum = 1e-6F;
  for_each_index(threads, logits.rows, [&](size_t token) {
    float* row = logits.row(token);
    (routing.sigmoid ? HWY_DYNAMIC_DISPATCH(sigmoid_row) : HWY_DYNAMIC_DISPATCH(softmax_row))(row, logits.cols);
    const auto score_of = [&](size_t expert) { return favour.empty() ? row[expert] : row[expert] + favour[expert]; };
    const Range slots{token * routing.chosen, (token + 1) * routing.chosen};
    float sum = 0;
    for (size_t slot = slots.begin; slot < slots.end; ++slot) {
      size_t best = 0;
      float most = score_of(0);
      for (size_t expert = 1; expert < logits.cols; ++expert) {
        if (const float score = score_of(expert); score > most) std::tie(best, most) = std::pair(expert, score);
      }
      experts[slot] = static_cast<Token>(best);
      sum += weights[slot] = std::exchange(row[best], -std::numeric_limits<float>::infinity());
    }
    if (routing.sigmoid) sum += kLeastSum;
    for (size_t slot = slots.begin; slot < slots.end; ++slot) {
      row[at(experts, slot)] = weights[slot];
      if (routing.normalized) weights[slot] /= sum;
    }
  });
}

void routing_backward(const Threads& threads, Routing routing, std::span<const Token> experts,
                      std::span<const float> weights, std::span<const float> grad_weights, std::span<const float> pull,
                      Matrix probabilities) {
  for_each_index(threads, probabilities.rows, [&](size_t token) {
    float* row = probabilities.row(token);
    const Range slots{token * routing.chosen, (token + 1) * routing.chosen};
    float mean = 0;
    for (size_t slot = slots.begin; slot < slots.end; ++slot) mean += weights[slot] * grad_weights[slot];
    if (routing.sigmoid) {
      const auto own = experts.subspan(slots.begin, slots.size());
      for (size_t expert = 0; expert < probabilities.cols; ++expert) {
        row[expert] = std::ranges::count(own, static_cast<Token>(expert)) > 0 ? 1 - row[expert] : 0;
      }
      for (size_t slot = slots.begin; slot < slots.end; ++slot) {
        row[at(experts, slot)] *= weights[slot] * (grad_weights[slot] - (routing.normalized ? mean : 0));
      }
      return;
    }
    // Normalized weights are a softmax over the chosen alone, so the other logits have no part in them.
    const float common =
        HWY_DYNAMIC_DISPATCH(dot_rows)(row, pull.data(), pull.size()) + (routing.normalized ? 0 : mean);
    for (size_t expert = 0; expert < probabilities.cols; ++expert) row[expert] *= pull[expert] - common;
    for (size_t slot = slots.begin; slot < slots.end; ++slot) {
      row[at(experts, slot)] += weights[slot] * (grad_weights[slot] - (routing.normalized ? mean : 0));
    }
  });
}

void sort_slots(std::span<const Token> experts, std::span<Token> rows, std::span<Token> starts) {
  std::ranges::fill(starts, 0);
  for (size_t slot = 0; slot < experts.size(); ++slot) rows[slot] = starts[at(experts, slot) + 1]++;
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  for (size_t slot = 0; slot < experts.size(); ++slot) rows[slot] += starts[at(experts, slot)];
}

void spread_rows(const Threads& threads, ConstMatrix x, std::span<const Token> rows, std::span<const float> weights,
                 Matrix sorted) {
  for_each_index(threads, rows.size(), [&](size_t slot) {
    const float* own = x.row(slot / (rows.size() / x.rows));
    HWY_DYNAMIC_DISPATCH(copy_row)(weights.empty() ? 1 : weights[slot], own, x.cols, sorted.row(at(rows, slot)));
  });
}

void collect_rows(const Threads& threads, ConstMatrix sorted, std::span<const Token> rows,
                  std::span<const float> weights, ConstMatrix residual, Matrix y) {
  for_each_index(threads, y.rows, [&](size_t token) {
    if (residual.empty()) {
      std::fill_n(y.row(token), y.cols, 0.0F);
    } else {
      HWY_DYNAMIC_DISPATCH(copy_row)(1, residual.row(token), y.cols, y.row(token));
    }
    const size_t chosen = rows.size() / y.rows;
    for (size_t slot = token * chosen; slot < (token + 1) * chosen; ++slot) {
      HWY_DYNAMIC_DISPATCH(add_row)
      (weights.empty() ? 1 : weights[slot], sorted.row(at(rows, slot)), y.cols, y.row(token));
    }
  });
}

void unweigh_rows(const Threads& threads, ConstMatrix values, std::span<const Token> rows,
                  std::span<const float> weights, Matrix grad, std::span<float> grad_weights) {
  for_each_index(threads, rows.size(), [&](size_t slot) {
    float* own = grad.row(at(rows, slot));
    grad_weights[slot] = HWY_DYNAMIC_DISPATCH(dot_rows)(own, values.row(at(rows, slot)), grad.cols);
    HWY_DYNAMIC_DISPATCH(copy_row)(weights[slot], own, grad.cols, own);
  });
}

}  // namespace stagecoach
#endif
