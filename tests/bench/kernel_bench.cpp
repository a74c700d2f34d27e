// Times each kernel on one thread, as a share of what this machine can do: products against multiplications on
// registers alone, and passes against a copy through main memory. A pass whose data fits in cache can exceed 100%.
//
//   kernel_bench [WORD]     only the rows whose name holds WORD

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <ctime>
#include <limits>
#include <map>
#include <vector>

#include "base/machine.h"
#include "base/units.h"
#include "kernels/activation.h"
#include "kernels/adamw.h"
#include "kernels/attention.h"
#include "kernels/cpu.h"
#include "kernels/loss.h"
#include "kernels/matmul.h"
#include "kernels/norm.h"
#include "kernels/product.h"
#include "kernels/rope.h"
#include "kernels/rows.h"

namespace stagecoach {
namespace {

using Work = FunctionRef<void()>;

/// Unlike the wall clock, it stands still while another process has the core.
double thread_seconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec);
}

/// Noise only ever slows a run, so the fastest counts. `reset` restores what `work` overwrites, untimed.
double least_seconds(Work work, Work reset, double budget_seconds) {
  constexpr size_t kLeastRuns = 3;
  double least = std::numeric_limits<double>::infinity();
  const Stopwatch whole;
  for (size_t run = 0; run < kLeastRuns || whole.seconds() < budget_seconds; ++run) {
    reset();
    const double start = thread_seconds();
    work();
    least = std::min(least, thread_seconds() - start);
  }
  return least;
}

constexpr auto kNothing = [] {};

void copy(const Tensor& from, Tensor& to) { std::memcpy(to.bytes().data(), from.bytes().data(), from.memory_bytes()); }

class Bench {
 public:
  explicit Bench(std::string_view filter) : filter_(filter) {
    constexpr double kBudgetSeconds = 1;
    for (const Precision precision : {Precision::kF32, Precision::kBf16, Precision::kInt8}) {
      double flops = 0;
      const double seconds =
          least_seconds([&] { flops = exercise_engine(engine_for(precision), 1 << 20); }, kNothing, kBudgetSeconds);
      peaks_[precision] = flops / seconds;
    }

    Tensor from({128, kMiB / sizeof(float)}, &pool_);
    Tensor to(from.shape(), &pool_);
    fill_zero(threads(), from.bytes());
    bytes_per_second_ =
        ratio(2 * from.memory_bytes(), least_seconds([&] { copy(from, to); }, kNothing, kBudgetSeconds));

    fmt::print("{}; OpenBLAS kernel {}; SIMD {}; one thread\n", cpu_name(), blas_kernel_name(), simd_name());
    fmt::print("peak GFLOP/s: f32 {:.1f}, bf16 {:.1f}, int8 {:.1f}; memory {:.1f} GB/s, read plus written\n\n",
               peaks_[Precision::kF32] / 1e9, peaks_[Precision::kBf16] / 1e9, peaks_[Precision::kInt8] / 1e9,
               bytes_per_second_ / 1e9);
    fmt::print("{:<64}{:>10}{:>16}{:>16}\n", "kernel", "ms", "rate", "share");
  }

  const Workspace& workspace() const { return workspace_; }
  const Threads& threads() const { return workspace_.threads; }

  Tensor random(size_t rows, size_t cols) const {
    Tensor tensor = workspace_.floats(rows, cols);
    const RandomKey key(rows * cols);
    for (size_t index = 0; float& value : tensor.floats()) value = static_cast<float>(2 * key.uniform(index++) - 1);
    return tensor;
  }

  void product(const std::string& name, Engine engine, size_t flops, Work work, Work reset = kNothing) const {
    row(name, flops, peaks_.at(precision_of(engine)), "GFLOP/s", "peak", work, reset);
  }
  /// `bytes` is the least that it must read and write.
  void pass(const std::string& name, size_t bytes, Work work, Work reset = kNothing) const {
    row(name, bytes, bytes_per_second_, "GB/s", "memory", work, reset);
  }

 private:
  void row(const std::string& name, size_t amount, double peak, std::string_view unit, std::string_view limit,
           Work work, Work reset) const {
    constexpr double kBudgetSeconds = 0.12;
    if (name.find(filter_) == std::string::npos) return;
    const double seconds = least_seconds(work, reset, kBudgetSeconds);
    const double rate = ratio(amount, seconds);
    fmt::print("{:<64}{:>10.3f}{:>8.1f} {:<7}{:>6.0f}% of {}\n", name, seconds * 1e3, rate / 1e9, unit,
               100 * rate / peak, limit);
  }

  std::string_view filter_;
  BufferPool pool_;
  Workspace workspace_{Threads(), &pool_};
  std::map<Precision, double> peaks_;
  double bytes_per_second_ = 0;
};

void time_linear(const Bench& bench, Engine engine, size_t tokens, size_t inputs, size_t outputs) {
  const Workspace& workspace = bench.workspace();
  Tensor x = bench.random(tokens, inputs);
  Tensor y = bench.random(tokens, outputs);
  const Tensor grad_y = y;
  // A step meets a weight again only after many others, so these take turns until none is in a cache.
  const std::vector<Tensor> weights(ceil_div(96 * kMiB, float_bytes(inputs, outputs)), bench.random(outputs, inputs));
  std::vector<Tensor> gradients = weights;
  const bool int8 = precision_of(engine) == Precision::kInt8;
  std::vector<PackedWeight> packed(weights.size());
  std::vector<std::array<BandedWeight, 2>> bands(weights.size());
  for (size_t index = 0; index < weights.size(); ++index) {
    const Factor weight = transposed(weights[index].matrix());
    if (int8) {
      (bands[index][0] = {inputs, outputs, workspace.pool}).fill(bench.threads(), weight);
      (bands[index][1] = {outputs, inputs, workspace.pool}).fill(bench.threads(), weight.flipped());
    } else {
      (packed[index] = {inputs, outputs, precision_of(engine), workspace.pool}).fill(bench.threads(), weight);
    }
  }
  size_t turn = 0;
  const auto time = [&](std::string_view kind, Work work) {
    bench.product(fmt::format("{} {}: {} tokens, {} to {}", to_string(engine), kind, tokens, inputs, outputs), engine,
                  2 * tokens * inputs * outputs, work, [&] { turn = (turn + 1) % weights.size(); });
  };
  const auto plain = [&] { return RightFactor(transposed(weights[turn].matrix())); };
  const auto only_packed = [&] {
    RightFactor factor(transposed(ConstMatrix{nullptr, outputs, inputs}), packed[turn]);
    if (int8) factor.int8.bands = &bands[turn][0], factor.flipped_int8.bands = &bands[turn][1];
    return factor;
  };
  time("F", [&] { multiply(workspace, engine, as_is(x.matrix()), plain(), y.matrix()); });
  time("F, packed", [&] { multiply(workspace, engine, as_is(x.matrix()), only_packed(), y.matrix()); });
  time("I", [&] { multiply(workspace, engine, as_is(grad_y.matrix()), plain().flipped(), x.matrix()); });
  time("I, packed", [&] { multiply(workspace, engine, as_is(grad_y.matrix()), only_packed().flipped(), x.matrix()); });
  const auto gradient = [&] { return gradients[turn].matrix(); };
  time("W", [&] { add_outer_products(workspace, engine, grad_y.matrix(), x.matrix(), gradient()); });
  if (engine != Engine::kFloats) return;
  time("F, OpenBLAS", [&] { matmul(workspace, Product::kABt, x.matrix(), weights[turn].matrix(), y.matrix()); });
}

void time_attention(const Bench& bench, size_t length, AttentionShape shape, float dropout_rate) {
  const std::vector<size_t> offsets{0, length};
  const Dropout dropout{dropout_rate};
  const Tensor qkv = bench.random(length, shape.qkv_width());
  const Tensor grad_attended = bench.random(length, shape.query_width());
  Tensor grad_qkv = qkv;
  Tensor attended = grad_attended;
  Tensor log_sums = bench.random(shape.heads, length);
  const auto forward = [&] {
    attention_forward(bench.workspace(), shape, {offsets}, dropout, qkv.matrix(), attended.matrix(), log_sums.matrix());
  };
  const auto backward = [&] {
    attention_backward(bench.workspace(), shape, {offsets}, dropout, grad_qkv.matrix(), attended.matrix(),
                       log_sums.matrix(), grad_attended.matrix());
  };
  forward();
  // One product over the unmasked half. The backward needs four, not counting the scores that it makes again.
  const size_t product = length * (length + 1) * shape.query_width();
  const std::string sizes = fmt::format("{} tokens, {}/{} heads of {}{}", length, shape.heads, shape.kv_heads,
                                        shape.head_dim, dropout.active() ? ", dropout" : "");
  const std::string name = fmt::format("{} attention", to_string(shape.engine));
  bench.product(name + " F: " + sizes, shape.engine, 2 * product, forward);
  bench.product(name + " I: " + sizes, shape.engine, 4 * product, backward, [&] { copy(qkv, grad_qkv); });
}

void time_activation(const Bench& bench, const std::string& name, Activation activation, size_t factors) {
  constexpr size_t kTokens = 256;
  constexpr size_t kWidth = 1536;
  const Tensor first_x = bench.random(kTokens, factors * kWidth);
  const Tensor first_y = bench.random(kTokens, kWidth);
  Tensor x = first_x;
  Tensor y = first_y;
  const size_t bytes = x.memory_bytes() + y.memory_bytes();
  const std::string sizes = fmt::format("{} x {}", kTokens, kWidth);
  bench.pass(name + " F: " + sizes, bytes,
             [&] { activation_forward(bench.threads(), activation, x.matrix(), y.matrix()); });
  bench.pass(
      name + " I: " + sizes, 2 * bytes,
      [&] { activation_backward(bench.threads(), activation, x.matrix(), y.matrix()); },
      [&] { copy(first_x, x), copy(first_y, y); });
}

void time_row_passes(const Bench& bench, size_t tokens, size_t width) {
  const Threads& threads = bench.threads();
  const std::vector<size_t> offsets{0, tokens};
  const Tensor x = bench.random(tokens, width);
  const Tensor gain = bench.random(1, width);
  const Tensor angles = rope_table(gain.floats().first(32), tokens);
  Tensor y = x;
  Tensor grad_gain = gain;
  Tensor grad_bias = gain;
  Tensor statistics = bench.random(tokens, kNormStatistics);
  const NormWeights norm{gain.floats(), gain.floats(), 1e-5F};
  const auto time = [&](std::string_view name, size_t matrices, Work work) {
    bench.pass(fmt::format("{}: {} x {}", name, tokens, width), matrices * x.memory_bytes(), work, [&] { copy(x, y); });
  };
  time("LayerNorm F", 2, [&] { norm_forward(threads, norm, x.matrix(), statistics.matrix(), y.matrix()); });
  time("LayerNorm I", 4, [&] {
    norm_backward(threads, norm, x.matrix(), statistics.matrix(), x.matrix(), y.matrix(),
                  {grad_gain.floats(), grad_bias.floats()});
  });
  time("RoPE", 2, [&] { apply_rope(threads, {angles.matrix()}, {offsets}, Rotation::kForward, y.matrix()); });
  time("bias", 2, [&] { add_bias(threads, x.matrix(), gain.floats(), y.matrix()); });
  time("column sums", 1, [&] { add_column_sums(threads, x.matrix(), grad_bias.floats()); });
  time("dropout", 3, [&] { apply_dropout(threads, {0.1F}, {offsets}, y.matrix(), x.matrix(), y.matrix()); });
}

void time_loss(const Bench& bench, size_t tokens, size_t vocabulary) {
  const Tensor first = bench.random(tokens, vocabulary);
  Tensor logits = first;
  const std::vector<Token> labels(tokens);
  Tensor totals({tokens, SoftmaxTotals::kColumns});
  bench.pass(
      fmt::format("cross-entropy: {} x {}", tokens, vocabulary), 2 * logits.memory_bytes(),
      [&] {
        SoftmaxTotals::reset(totals.matrix());
        add_to_softmax(bench.threads(), {logits.matrix(), 0, labels}, totals.matrix());
        softmax_gradient(bench.threads(), {logits.matrix(), 0, labels}, totals.matrix());
      },
      [&] { copy(first, logits); });
}

void time_optimizer(const Bench& bench, size_t count) {
  const Tensor first_gradients = bench.random(1, count);
  Tensor weights = first_gradients;
  Tensor gradients = first_gradients;
  Tensor first = first_gradients;
  Tensor second = first_gradients;
  fill_zero(bench.threads(), second.bytes());
  const AdamWState state{weights.floats(), gradients.floats(), first.floats(), second.floats()};
  bench.pass(fmt::format("gradient norm: {} weights", count), weights.memory_bytes(),
             [&] { sum_of_squares(bench.threads(), gradients.floats()); });
  bench.pass(
      fmt::format("AdamW: {} weights", count), 8 * weights.memory_bytes(),
      [&] { adamw_update(bench.threads(), {.learning_rate = 1e-3}, state); },
      [&] { copy(first_gradients, gradients); });
}

}  // namespace
}  // namespace stagecoach

int main(int count, char** words) try {
  using namespace stagecoach;
  const Bench bench(count > 1 ? words[1] : "");
  for (const Engine engine : {Engine::kFloats, engine_for(Precision::kBf16), engine_for(Precision::kInt8)}) {
    time_linear(bench, engine, 512, 384, 1152);
    time_linear(bench, engine, 512, 1536, 384);
    time_linear(bench, engine, 256, 768, 3072);
    time_linear(bench, engine, 2048, 2048, 2048);
    time_linear(bench, engine, 256, 768, 16384);
    if (precision_of(engine) == Precision::kInt8) continue;
    time_attention(bench, 256, {6, 6, 64, 0.125F, engine}, 0);
    time_attention(bench, 256, {6, 6, 64, 0.125F, engine}, 0.1F);
    time_attention(bench, 512, {9, 3, 64, 0.125F, engine}, 0);
    time_attention(bench, 1024, {12, 12, 64, 0.125F, engine}, 0);
  }
  time_activation(bench, "GELU", Activation::kGeluTanh, 1);
  time_activation(bench, "exact GELU", Activation::kGeluErf, 1);
  time_activation(bench, "SwiGLU", Activation::kSilu, 2);
  time_row_passes(bench, 256, 768);
  time_loss(bench, 256, 50257);
  time_optimizer(bench, 16 * kMiB);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "kernel_bench: %s\n", error.what());
  return 1;
}
