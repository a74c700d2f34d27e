// What a step of a 1B Llama could make of more cores than this machine has. Every task of every parallel region is
// timed on one core, and a region lasts as long as its busiest thread. Memory's bandwidth and barriers are left out.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <limits>

#include "base/units.h"
#include "kernels/rows.h"
#include "model/architectures/architectures.h"
#include "model/model.h"
#include "optim/optimizer.h"

namespace stagecoach {
namespace {

constexpr size_t kTokens = 2048;
/// The head works on so many tokens at a time, so one tile stands for all.
constexpr size_t kHeadTile = 256;
constexpr size_t kRuns = 4;
constexpr double kBlocks = 16;
/// The sizes of Llama 3.2 1B, with one block standing for all.
constexpr const char* kConfig = R"({"model_type": "llama", "vocab_size": 128256, "hidden_size": 2048,
  "intermediate_size": 8192, "num_hidden_layers": 1, "num_attention_heads": 32, "num_key_value_heads": 8,
  "max_position_embeddings": 2048, "tie_word_embeddings": true})";

struct Seconds {
  double on_one = 0;
  double on_many = 0;
  double regions = 0;

  void add(double times, const Seconds& other) {
    on_one += times * other.on_one;
    on_many += times * other.on_many;
    regions += times * other.regions;
  }
};

/// Noise only ever slows a task, and a region waits for its slowest, so each task's fastest run counts.
Seconds time_work(size_t threads, FunctionRef<void(const Threads&)> work) {
  RegionTimes least;
  double serial = std::numeric_limits<double>::infinity();
  for (size_t run = 0; run < kRuns; ++run) {
    RegionTimes times;
    const Stopwatch watch;
    work(Threads(threads, times));
    double outside = watch.seconds();
    if (run == 0) least = times;
    for (size_t region = 0; region < times.size(); ++region) {
      for (size_t task = 0; task < times[region].size(); ++task) {
        outside -= times[region][task];
        least[region][task] = std::min(least[region][task], times[region][task]);
      }
    }
    serial = std::min(serial, outside);
  }
  Seconds seconds{serial, serial, static_cast<double>(least.size())};
  for (const std::vector<double>& tasks : least) {
    std::vector<double> busy(threads);
    for (const double task : tasks) *std::ranges::min_element(busy) += task, seconds.on_one += task;
    seconds.on_many += std::ranges::max(busy);
  }
  return seconds;
}

/// F, I, W and the optimizer, for one microbatch.
Seconds time_layer(Layer& layer, bool is_head, size_t count, BufferPool& pool) {
  const size_t tokens = is_head ? kHeadTile : kTokens;
  const std::array<size_t, 2> offsets{0, tokens};
  const std::vector<Token> labels(tokens, 1);
  Tensor input({tokens, layer.spec().width}, &pool);
  const RandomKey key(1);
  for (size_t index = 0; float& value : input.floats()) value = static_cast<float>(key.uniform(index++) - 0.5);
  // Copying them is no part of a step.
  std::vector<Tensor> inputs(2 * kRuns, input);
  auto next = inputs.begin();

  Seconds seconds;
  seconds.add(ratio(kTokens, tokens), time_work(count, [&](const Threads& threads) {
                const StepContext step{.workspace = {threads, &pool}, .targets = kTokens};
                const LayerContext context{&step, {offsets}, labels};
                Tape tape;
                layer.forward(std::move(*next++), tape, context);
                layer.backward_input(std::move(*next++), tape, context);
                layer.backward_weight(tape, context);
              }));
  Optimizer optimizer;
  optimizer.add(layer, {Threads(1), &pool});
  seconds.add(1, time_work(count, [&](const Threads& threads) {
                optimizer.update(threads, layer, 1, 0, optimizer.gradient_squares(threads, layer));
              }));
  return seconds;
}

void report(Precision precision) {
  BufferPool pool;
  const Model model(model_spec(Config(kConfig, "the benchmark")),
                    {.positions = kTokens, .engines = Engines::around(engine_for(precision))});
  const Layers layers = model.layers({1, model.layers().size()});
  for (const auto& layer : layers) {
    for (Parameter& parameter : layer->parameters()) {
      parameter.allocate({Threads(), &pool});
      std::ranges::fill(parameter.value.floats(), 0.01F);
    }
    layer->pack(Workspace(), &pool);
  }
  // The first touch of a page is no part of a steady step.
  fill_zero(Threads(), Tensor({256, kMiB}, &pool).bytes());
  for (const size_t threads : {16U, 64U}) {
    Seconds step;
    std::string parts;
    for (const auto& layer : layers) {
      const bool is_head = layer.get() == &model.head();
      const Seconds own = time_layer(*layer, is_head, threads, pool);
      step.add(is_head ? 1 : kBlocks, own);
      parts += fmt::format(" {:.0f}% |", 100 * ratio(own.on_one / own.on_many, threads));
    }
    fmt::print("| {} | {} | {:.0f}% |{} {:.0f} | {:.2f} s |\n", to_string(precision), threads,
               100 * ratio(step.on_one / step.on_many, threads), parts, step.regions, step.on_many);
  }
}

}  // namespace
}  // namespace stagecoach

int main() try {
  fmt::print("| precision | threads | efficiency allowed | attention | MLP | head | regions | longest chain |\n");
  fmt::print("|---|---|---|---|---|---|---|---|\n");
  stagecoach::report(stagecoach::Precision::kF32);
  stagecoach::report(stagecoach::Precision::kBf16);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "scaling_bench: %s\n", error.what());
  return 1;
}
