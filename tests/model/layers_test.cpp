#include <doctest/doctest.h>

#include <numeric>

#include "base/error.h"
#include "base/strings.h"
#include "support/engines.h"
#include "support/families.h"
#include "support/models.h"
#include "support/tensors.h"

namespace stagecoach::test {
namespace {

/// Runs one layer's F, I and W on an empty pool, and compares what it takes with what it states.
void check_stated_bytes(Layer& layer, const Workload& workload, float dropout) {
  INFO(layer_name(layer.spec(), layer.index()));
  const LayerCost cost = layer.cost(workload);
  const bool is_head = layer.index() + 1 == layer.spec().layers();
  std::vector<size_t> offsets;
  for (size_t offset = 0; offset <= workload.tokens; offset += workload.seq_len) offsets.push_back(offset);
  const std::vector<Token> tokens(workload.tokens, 5);
  TokenRows rows;
  rows.select(tokens, layer.spec().vocab_size);
  rows.values = random_tensor(1, layer.spec().width, 1);
  if (!layer.options().lora) rows.gradients = rows.values;
  const auto stream_in = [&](BufferPool& pool) {
    return random_tensor(workload.tokens, layer.spec().width, 2, 1, &pool);
  };

  BufferPool pool;
  const StepContext step{{Threads(workload.threads), &pool}, true, {dropout}, workload.tokens, &rows};
  // The stage counts these. With their gradients in place, the layer takes only those that it makes from the pool.
  CarriedTensors carried;
  size_t made_bytes = 0;
  for (size_t index = 0; const CarriedSpec& one : layer.spec().carried) {
    carried.value(index) = random_tensor(workload.tokens, one.cols, 3);
    carried.add_gradient(Workspace(), index, carried.value(index).matrix());
    made_bytes += one.maker == layer.index() ? carried.value(index).memory_bytes() : 0;
    ++index;
  }
  const LayerContext context{&step, {offsets}, tokens, {}, &carried};
  // The stage holds the head's labels.
  const Tensor labels = is_head ? token_tensor(tokens, &pool) : Tensor();
  Tape tape;
  layer.forward(layer.index() == 0 ? token_tensor(tokens, &pool) : stream_in(pool), tape, context);
  CHECK(pool.bytes_in_use() == cost.kept_bytes + made_bytes);
  CHECK(pool.peak_bytes_in_use() <= cost.forward_bytes + made_bytes);

  layer.backward_input(is_head ? Tensor() : stream_in(pool), tape, context);
  CHECK(pool.bytes_in_use() - labels.memory_bytes() <= cost.deferred_bytes + made_bytes);
  CHECK(ratio(cost.deferred_bytes + 1, tape.memory_bytes() + 1) < 1.05);
  layer.backward_weight(tape, context);
  CHECK(pool.bytes_in_use() == labels.memory_bytes() + made_bytes);
  const size_t most = std::max(cost.forward_bytes, cost.backward_bytes) + made_bytes;
  CHECK(pool.peak_bytes_in_use() <= most);
  // A mixture allows for one expert that gets every token, as these random inputs do not.
  if (layer.expert_load().tokens.empty()) CHECK(ratio(most, pool.peak_bytes_in_use()) < 1.25);
}

TEST_CASE("a layer takes from the pool what it states") {
  for (const std::string_view name :
       {"gpt2-tied", "llama", "qwen3", "llama-bf16", "gemma2", "phi3", "granite", "olmo2", "gpt-neox", "qwen3.5",
        "olmoe", "lfm2", "lfm2-moe", "gpt-oss", "gemma4", "gemma4-moe-vision", "qwen3.5-moe-vision",
        "../encoders/bert-classify", "../encoders/modernbert-classify"}) {
    const ModelSource source = oracle_source(name);
    for (size_t variant = 0; variant < 2 * assorted_engines().size(); ++variant) {
      const bool lora = variant % 2 == 1;
      ModelOptions options{
          .positions = 32, .frozen_dtype = source.frozen_dtype(), .engines = assorted_engines()[variant / 2]};
      if (lora) options.lora = {3, 6, {}};
      if (lora && source.spec.mixture_blocks > 0) options.lora->targets = {"all-linear", "experts"};
      const LoadedModel model(source, options);
      // Multiples of 16 tokens leave no padding between the pool's buffers.
      for (const Workload& workload : {Workload{32, 32, 1}, Workload{512, 32, 2}}) {
        INFO(name, " in ", to_string(options.engines.linear()), " and ", to_string(options.engines.floats),
             ", LoRA: ", lora, ", tokens: ", workload.tokens);
        for (const size_t index : {size_t{0}, size_t{1}, size_t{2}, size_t{3}, size_t{4}, source.spec.layers() - 3,
                                   source.spec.layers() - 1}) {
          if (!is_in_block(index, source.spec.layers()) && index > 0 && source.spec.sequence_head) continue;
          check_stated_bytes(*model.layers()[index], workload, workload.threads == 1 ? 0 : 0.1F);
        }
      }
    }
  }
}

TEST_CASE("random weights have the config's deviation, on any number of threads") {
  const ModelSource source = random_source(spec_of("gpt2", R"("n_embd": 48, "n_layer": 2, "vocab_size": 9)"));
  const LoadedModel model(source, {});
  Layer& mlp = *model.layers()[2];
  for (const Parameter& parameter : mlp.parameters()) {
    const std::string& name = parameter.tensors.front().name;
    const std::span<const float> values = parameter.value.floats();
    const double squares = std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
    const double expected = name.ends_with("bias")     ? 0
                            : contains(name, "ln_")    ? 1
                            : contains(name, "c_proj") ? 0.01
                                                       : 0.02;
    CAPTURE(name);
    CHECK(std::abs(std::sqrt(ratio(squares, values.size())) - expected) <= 0.03 * expected);
  }
  const std::uint64_t hash = hash_weights(mlp, false);
  CHECK(hash_weights(*model.layers()[4], false) != hash);
  source.load(mlp, {Threads(3)}, 1);
  CHECK(hash_weights(mlp, false) == hash);
  source.load(mlp, Workspace(), 2);
  CHECK(hash_weights(mlp, false) != hash);
}

}  // namespace
}  // namespace stagecoach::test
