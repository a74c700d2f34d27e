#include "optim/optimizer.h"

#include <doctest/doctest.h>

#include "base/error.h"
#include "support/models.h"
#include "support/tensors.h"

namespace stagecoach::test {
namespace {

TEST_CASE("the optimizer clips by the global norm, and decays only matrices") {
  const LoadedModel model(oracle_source("gpt2-untied"), {});
  Layer& layer = *model.layers()[1];
  std::vector<Tensor> before;
  for (const Parameter& parameter : layer.parameters()) before.push_back(parameter.value);
  Optimizer usual;
  usual.add(layer, Workspace());
  usual.update(Threads(), layer, 1, 0.5, 0);
  for (size_t index = 0; index < before.size(); ++index) {
    const Parameter& parameter = layer.parameters()[index];
    for (float& weight : before[index].floats()) weight *= parameter.is_matrix() ? 0.95F : 1;
    CHECK(relative_error(parameter.value.floats(), before[index].floats()) < 1e-6);
  }

  Parameter& gain = layer.parameters().front();
  const auto gradient_used = [&](double clip, double norm) {
    gain.gradient.floats()[0] = 3;
    Optimizer optimizer({.beta1 = 0, .clip = clip});
    optimizer.add(layer, Workspace());
    CHECK(optimizer.gradient_squares(Threads(), layer) == 9);
    optimizer.update(Threads(), layer, 1, 0, norm);
    return optimizer.states(layer).front().tensors.front().floats()[0];
  };
  CHECK(gradient_used(1, 4) == doctest::Approx(0.75));
  CHECK(gradient_used(8, 4) == doctest::Approx(3));
  CHECK(gradient_used(0, 4) == doctest::Approx(3));
}

TEST_CASE("a layer that was not added is refused") {
  const LoadedModel model(oracle_source("llama"), {});
  CHECK_THROWS_AS(Optimizer().update(Threads(), *model.layers()[1], 1, 0.5, 0), Error);
}

TEST_CASE("under every rule, the replicas' shards make up the unsharded update to the bit") {
  const ModelSource source = oracle_source("qwen3-moe");
  const auto trained = [&](const UpdateRule* rule, size_t replicas) {
    const LoadedModel model(source, {});
    std::vector<std::uint64_t> hashes;
    for (const auto& layer : model.layers()) {
      for (size_t replica = 0; replica < replicas; ++replica) {
        Optimizer optimizer({.rule = rule}, replicas, replica);
        optimizer.add(*layer, Workspace());
        for (size_t step = 1; step <= 3; ++step) {
          for (Parameter& parameter : layer->parameters()) {
            for (size_t index = 0; float& value : parameter.gradient.floats()) value = RandomKey(step).normal(index++);
          }
          optimizer.update(Threads(), *layer, step, 0.1, 2);
        }
      }
      hashes.push_back(hash_weights(*layer, false));
    }
    return hashes;
  };
  for (const UpdateRule* rule : update_rules()) {
    for (const size_t replicas : {2U, 7U, 64U}) CHECK(trained(rule, replicas) == trained(rule, 1));
  }
}

}  // namespace
}  // namespace stagecoach::test
