#include "e2e/weights.h"

#include <doctest/doctest.h>

#include <cmath>

#include "formats/safetensors.h"

namespace stagecoach::test {
namespace {

void require_same_tensors(const Weights& found, const Weights& expected) {
  REQUIRE(!expected.empty());
  REQUIRE(found.size() == expected.size());
  for (const auto& tensor : expected) {
    INFO(tensor.first);
    REQUIRE(found.contains(tensor.first));
    REQUIRE(found.at(tensor.first).size() == tensor.second.size());
  }
}

}  // namespace

Weights read_weights(const fs::path& file, std::string_view prefix) {
  const SafetensorsFile stored(file);
  Weights weights;
  for (const auto& [name, tensor] : stored.tensors()) {
    if (!name.starts_with(prefix)) continue;
    std::vector<float>& values = weights[name.substr(prefix.size())];
    values.resize(tensor.bytes.size() / size_of(tensor.dtype.value_or(Dtype::kF32)));
    stored.read(tensor, Dtype::kF32, std::as_writable_bytes(std::span(values)));
  }
  return weights;
}

Weights first_gradients(const Words& training) {
  // With no momentum and no clip, AdamW's first moment is the gradient.
  const Scratch out;
  train(training + Words{"--steps", "1", "--betas", "0,0.95", "--clip", "0", "--out", out.path()});
  // Replicas store slices, as NAME@START.
  Weights gradients;
  for (const fs::directory_entry& part : fs::directory_iterator(out / "snapshots/step-00000001")) {
    if (part.path().extension() != ".safetensors") continue;
    for (const auto& [name, values] : read_weights(part.path(), "first_moment/")) {
      const size_t mark = name.find('@');
      const size_t start = mark == std::string::npos ? 0 : std::stoul(name.substr(mark + 1));
      std::vector<float>& whole = gradients[name.substr(0, mark)];
      whole.resize(std::max(whole.size(), start + values.size()));
      std::ranges::copy(values, &whole[start]);
    }
  }
  return gradients;
}

void check_gradients(const Weights& found, const Weights& expected) {
  require_same_tensors(found, expected);
  for (const auto& tensor : expected) {
    const std::vector<float>& ours = found.at(tensor.first);
    double error = 0;
    double norm = 0;
    for (size_t index = 0; index < ours.size(); ++index) {
      error += std::pow(ours[index] - tensor.second[index], 2);
      norm += std::pow(tensor.second[index], 2);
    }
    INFO(tensor.first);
    CHECK(std::sqrt(error) <= 1e-4 * std::sqrt(norm));
  }
}

void check_gradients(const Weights& found, std::string_view answers_case) {
  check_gradients(found, read_weights(oracle(answers_case) + "/gradients.safetensors"));
}

void check_trained(const fs::path& file, std::string_view answers_case) {
  const Weights found = read_weights(file);
  const Weights expected = read_weights(oracle(answers_case) + "/trained.safetensors");
  const Weights gradients = read_weights(oracle(answers_case) + "/gradients.safetensors");
  require_same_tensors(found, expected);
  for (const auto& tensor : expected) {
    const std::string& name = tensor.first;
    size_t wrong = 0;
    for (size_t index = 0; index < tensor.second.size(); ++index) {
      // The gradient of a key's bias is 0 but for rounding, which AdamW scales up to a part of a step.
      const bool noise = name.ends_with("c_attn.bias") && std::abs(gradients.at(name)[index]) < 1e-7;
      const bool near = std::abs(found.at(name)[index] - tensor.second[index]) < 2e-5;
      wrong += noise || near ? 0 : 1;
    }
    INFO(name);
    CHECK(wrong == 0);
  }
}

}  // namespace stagecoach::test
