#include "kernels/attention.h"

#include "kernels/reference.h"

namespace stagecoach::test {
namespace {

/// What dropout multiplies each weight by: [tokens, heads * longest]. Equal scores over one-hot values reveal it.
Doubles reveal_mask(size_t heads, Sequences sequences, Dropout dropout) {
  const size_t longest = sequences.longest();
  const AttentionShape shape{heads, 1, longest};
  Tensor qkv = random_tensor(sequences.tokens(), shape.qkv_width(), 0, 0);
  for (size_t row = 0; row < qkv.rows(); ++row) {
    qkv.matrix().row(row)[qkv.cols() - longest + sequences.place(row).position] = 1;
  }
  Tensor attended = unwritten(qkv.rows(), shape.query_width());
  Tensor log_sums = unwritten(heads, qkv.rows());
  attention_forward(Workspace(), shape, sequences, dropout, qkv.matrix(), attended.matrix(), log_sums.matrix());
  Doubles mask(attended);
  for (double& factor : mask.values) factor = factor == 0 ? 0 : 1 / (1 - double{dropout.rate});
  return mask;
}

struct SlowAttention {
  SlowAttention(const AttentionShape& shape, Sequences sequences, Dropout dropout, const Tensor& inputs,
                const Tensor& grad_attended)
      : shape(shape),
        qkv(inputs),
        grad_out(grad_attended),
        attended(qkv.rows, shape.query_width()),
        log_sums(shape.heads, qkv.rows),
        grad(qkv.rows, qkv.cols) {
    const std::vector<double> ones(sequences.longest(), 1);
    const Doubles mask = dropout.active() ? reveal_mask(shape.heads, sequences, dropout) : Doubles(0, 0);
    for (size_t row = 0; row < qkv.rows; ++row) {
      for (size_t head = 0; head < shape.heads; ++head) {
        const Range own = sequences.rows(sequences.place(row).sequence - sequences.first);
        attend(row, head, own.begin, shape.bidirectional ? own.end : row + 1,
               dropout.active() ? mask[row] + head * ones.size() : ones.data());
      }
    }
  }

  double dot(const double* a, const double* b) const {
    double sum = 0;
    for (size_t index = 0; index < shape.head_dim; ++index) sum += a[index] * b[index];
    return sum;
  }

  void add(double factor, const double* from, double* to) const {
    for (size_t index = 0; index < shape.head_dim; ++index) to[index] += factor * from[index];
  }

  /// One query of one head, forward and back. But for the window, it sees the rows [start, end).
  void attend(size_t row, size_t head, size_t start, size_t end, const double* kept) {
    const size_t q = head * shape.head_dim;
    const size_t k = shape.query_width() + head / (shape.heads / shape.kv_heads) * shape.head_dim;
    const size_t v = k + shape.kv_width();
    const double cap = shape.soft_cap;
    std::vector<double> weights;
    std::vector<double> slopes;
    double sum = 0;
    for (size_t key = start; key < end; ++key) {
      const double score = shape.scale * dot(qkv[row] + q, qkv[key] + k);
      sum += weights.emplace_back(std::max(row, key) - std::min(row, key) < shape.window
                                      ? std::exp(cap > 0 ? cap * std::tanh(score / cap) : score)
                                      : 0);
      slopes.push_back(cap > 0 ? 1 - std::pow(std::tanh(score / cap), 2) : 1);
    }
    log_sums[head][row] = std::log(sum);
    for (size_t key = start; key < end; ++key) {
      add(weights[key - start] / sum * kept[key - start], qkv[key] + v, attended[row] + q);
    }
    const double mean = dot(grad_out[row] + q, attended[row] + q);
    for (size_t key = start; key < end; ++key) {
      const double weight = weights[key - start] / sum;
      const double grad_score =
          slopes[key - start] * weight * (kept[key - start] * dot(grad_out[row] + q, qkv[key] + v) - mean);
      add(weight * kept[key - start], grad_out[row] + q, grad[key] + v);
      add(shape.scale * grad_score, qkv[key] + k, grad[row] + q);
      add(shape.scale * grad_score, qkv[row] + q, grad[key] + k);
    }
  }

  AttentionShape shape;
  Doubles qkv;
  Doubles grad_out;
  Doubles attended;
  Doubles log_sums;
  Doubles grad;
};

void check_attention(const AttentionShape& shape, const std::vector<size_t>& offsets, float rate,
                     double tolerance = kRounding) {
  const Sequences sequences{offsets, 3};
  const Dropout dropout{rate, RandomKey(5)};
  const Tensor qkv = random_tensor(sequences.tokens(), shape.qkv_width(), 1, 2);
  const Tensor grad_attended = random_tensor(qkv.rows(), shape.query_width(), 2);
  const SlowAttention slow(shape, sequences, dropout, qkv, grad_attended);
  for_each_workspace([&](const Workspace& workspace) {
    Tensor attended = unwritten(qkv.rows(), shape.query_width());
    Tensor log_sums = unwritten(shape.heads, qkv.rows());
    attention_forward(workspace, shape, sequences, dropout, qkv.matrix(), attended.matrix(), log_sums.matrix());
    CHECK(error_of(attended, slow.attended) < tolerance);
    CHECK(error_of(log_sums, slow.log_sums) < tolerance);
    Tensor grad = qkv;
    attention_backward(workspace, shape, sequences, dropout, grad.matrix(), attended.matrix(), log_sums.matrix(),
                       grad_attended.matrix());
    CHECK(error_of(grad, slow.grad) < tolerance);
  });
}

TEST_CASE("attention matches the obvious loops") {
  SUBCASE("one token") { check_attention({1, 1, 1, 1}, {0, 1}, 0); }
  SUBCASE("packed sequences in the middle of a batch") { check_attention({3, 3, 7, 0.4F}, {9, 14, 15, 34, 36}, 0); }
  SUBCASE("grouped queries") { check_attention({6, 2, 10, 0.3F}, {0, 23, 30}, 0); }
  SUBCASE("wide heads") {
    check_attention({2, 1, 64, 0.125F}, {0, 50}, 0), check_attention({1, 1, 70, 0.1F}, {0, 9}, 0);
  }
  SUBCASE("lengths around the tiles") { check_attention({1, 1, 5, 0.5F}, {0, 47, 95, 144, 240, 337, 630}, 0); }
  SUBCASE("several chunks, which spare threads share") { check_attention({1, 1, 3, 0.5F}, {0, 790}, 0); }
  SUBCASE("dropout") { check_attention({4, 2, 6, 0.4F}, {4, 105, 112}, 0.3F); }
  // A score near 200 is itself rounded by 1e-5, and the weights with it.
  SUBCASE("scores whose exponentials overflow a float") { check_attention({2, 2, 8, 15}, {0, 60}, 0, 1e-4); }
}

TEST_CASE("attention keeps to its window, and caps its scores") {
  for (const size_t window : {2U, 47U, 48U, 100U, 401U}) {
    CAPTURE(window);
    check_attention({2, 1, 3, 0.5F, Engine::kFloats, window}, {0, 2 * window + 41, 2 * window + 44}, 0);
  }
  check_attention({2, 1, 6, 0.4F, Engine::kFloats, 50, 1.5F}, {0, 113}, 0.2F);
}

TEST_CASE("bidirectional attention sees both ways, across chunks and within its window") {
  for (const size_t window : {size_t{1}, size_t{33}, size_t{400}, SIZE_MAX}) {
    CAPTURE(window);
    check_attention({1, 1, 3, 0.5F, Engine::kFloats, window, 0, true}, {0, 1, 1, 70, 860}, 0);
  }
}

TEST_CASE("attention in bfloat16 is within that type's rounding") {
  // A score's factors, a weight and a value are each rounded by up to 2^-9.
  constexpr double kTolerance = 0x1p-6;
  for (const Engine engine : {Engine::kRounded, engine_for(Precision::kBf16)}) {
    check_attention({4, 2, 7, 0.4F, engine}, {9, 14, 15, 66, 163}, 0.3F, kTolerance);
    check_attention({1, 1, 70, 0.1F, engine}, {0, 49}, 0, kTolerance);
    check_attention({1, 1, 3, 0.5F, engine}, {0, 401}, 0, kTolerance);
  }
}

TEST_CASE("attention has the same bits whether threads take whole heads or pairs of chunks") {
  const std::vector<size_t> offsets{0, 1160, 1163, 1600};
  for (const Precision precision : {Precision::kF32, Precision::kBf16}) {
    AttentionShape shape{2, 1, 8, 0.3F, engine_for(precision)};
    const auto gradient = [&](size_t threads) {
      Tensor qkv = random_tensor(offsets.back(), shape.qkv_width(), 1, 2);
      Tensor attended = unwritten(qkv.rows(), shape.query_width());
      Tensor log_sums = unwritten(shape.heads, qkv.rows());
      attention_forward({Threads(threads)}, shape, {offsets}, {0.1F}, qkv.matrix(), attended.matrix(),
                        log_sums.matrix());
      attention_backward({Threads(threads)}, shape, {offsets}, {0.1F}, qkv.matrix(), attended.matrix(),
                         log_sums.matrix(), attended.matrix());
      return qkv;
    };
    CHECK(same_bits(gradient(7), gradient(1)));
    shape.bidirectional = true;
    CHECK(same_bits(gradient(7), gradient(1)));
  }
}

TEST_CASE("attention's dropout has its rate, and differs by head, sequence and query") {
  constexpr size_t kLength = 120;
  const std::vector<size_t> offsets{0, kLength, 2 * kLength};
  const Doubles mask = reveal_mask(2, {offsets}, {0.5F, RandomKey(1)});
  double count = 0;
  double dropped = 0;
  std::vector<double> agreeing(3);
  for (size_t query = 0; query + 1 < kLength; ++query) {
    for (size_t key = 0; key <= query; ++key, ++count) {
      const double own = mask[query][key];
      dropped += own == 0 ? 1 : 0;
      agreeing[0] += own == mask[query][kLength + key] ? 1 : 0;
      agreeing[1] += own == mask[kLength + query][key] ? 1 : 0;
      agreeing[2] += own == mask[query + 1][key] ? 1 : 0;
    }
  }
  const double four_deviations = 2 / std::sqrt(count);
  CHECK(std::abs(dropped / count - 0.5) < four_deviations);
  for (const double same : agreeing) CHECK(std::abs(same / count - 0.5) < four_deviations);
}

TEST_CASE("queries over a history attend as they do in the whole sequence") {
  constexpr size_t kLength = 131;
  const AttentionShape shape{4, 2, 6, 0.4F};
  const std::vector<size_t> whole{0, kLength};
  const Tensor qkv = random_tensor(kLength, shape.qkv_width(), 1, 2);
  const SlowAttention slow(shape, {whole}, {}, qkv, random_tensor(kLength, shape.query_width(), 2));
  for_each_workspace([&](const Workspace& workspace) {
    Tensor attended = unwritten(kLength, shape.query_width());
    for (const Range rows : {Range{0, 5}, Range{5, 6}, Range{6, 130}, Range{130, kLength}}) {
      const std::vector<size_t> offsets{0, rows.size()};
      const std::vector<Sequences::Part> parts{{rows.begin, rows.end}};
      Tensor log_sums = unwritten(shape.heads, rows.size());
      attention_forward(
          workspace, shape, {offsets, 0, parts}, {}, qkv.matrix().slice_rows(rows), attended.matrix().slice_rows(rows),
          log_sums.matrix(),
          std::vector{qkv.matrix().slice_rows({0, rows.end}).slice_cols({shape.query_width(), shape.qkv_width()})});
    }
    CHECK(error_of(attended, slow.attended) < kRounding);
  });
}

}  // namespace
}  // namespace stagecoach::test
