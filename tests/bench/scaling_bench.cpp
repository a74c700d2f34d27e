// What a step of a 1B Llama could make of more cores than this machine has. Every task of every parallel region is
// timed on one core, and a region lasts as long as its busiest thread. Memory's bandwidth and barriers are left out.

#include <fmt/core.h>

#include <array>

#include "base/units.h"
#include "kernels/rows.h"
#include "model/architectures/architectures.h"
#include "model/model.h"
#include "model/optimizer.h"

namespace stagecoach {
namespace {

constexpr size_t kTokens = 2048;
constexpr double kBlocks = 16;
/// The sizes of Llama 3.2 1B, with one block standing for all.
constexpr const char* kConfig = R"({"model_type": "llama", "vocab_size": 128256, "hidden_size": 2048,
  "intermediate_size": 8192, "num_hidden_layers": 1, "num_attention_heads": 32, "num_key_value_heads": 8,
  "max_position_embeddings": 2048, "tie_word_embeddings": true})";

struct Seconds {
  double on_one = 0;
  double on_many = 0;
  double regions = 0;
};

/// F, I, W and the optimizer, for one microbatch.
Seconds time_layer(Layer& layer, size_t threads, BufferPool& pool) {
  RegionTimes times;
  const StepContext step{.workspace = {Threads(threads, times), &pool}, .targets = kTokens};
  const std::array<size_t, 2> offsets{0, kTokens};
  const std::vector<Token> labels(kTokens, 1);
  const LayerContext context{&step, {offsets}, labels};
  Tensor input({kTokens, layer.spec().width}, &pool);
  const RandomKey key(1);
  for (size_t index = 0; float& value : input.floats()) value = static_cast<float>(key.uniform(index++) - 0.5);
  Tensor grad_output = input;

  const Stopwatch watch;
  Tape tape;
  layer.forward(std::move(input), tape, context);
  layer.backward_input(std::move(grad_output), tape, context);
  layer.backward_weight(tape, context);
  Optimizer().update(step.workspace.threads, layer, 1, 0, gradient_squares(step.workspace.threads, layer));
  const double all = watch.seconds();
  return {all, all - times.work_seconds + times.chain_seconds, static_cast<double>(times.regions)};
}

void report(Precision precision) {
  BufferPool pool;
  const Model model(model_spec(Config(kConfig, "the benchmark")), {.positions = kTokens, .precision = precision});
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
      const Seconds own = time_layer(*layer, threads, pool);
      const double count = layer.get() == &model.head() ? 1 : kBlocks;
      step = {step.on_one + count * own.on_one, step.on_many + count * own.on_many, step.regions + count * own.regions};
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
