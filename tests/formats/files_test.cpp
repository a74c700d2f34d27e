#include <doctest/doctest.h>

#include "base/error.h"
#include "formats/weight_stream.h"
#include "kernels/convert.h"
#include "support/models.h"
#include "support/tensors.h"

namespace stagecoach::test {
namespace {

std::string length_field(std::uint64_t length) { return {reinterpret_cast<const char*>(&length), sizeof length}; }

std::string file_with(const std::string& header, size_t data_bytes) {
  return length_field(header.size()) + header + std::string(data_bytes, '\0');
}

std::string entry(std::string_view name, std::string_view shape, std::string_view offsets) {
  return fmt::format(R"("{}": {{"dtype": "F32", "shape": [{}], "data_offsets": [{}]}})", name, shape, offsets);
}

/// A copy of an oracle's folder in which `change` has edited each tensor's name or dtype. No name drops it.
fs::path rewritten(const Scratch& scratch, std::string_view name, FunctionRef<void(TensorHeading&)> change) {
  const SafetensorsFile original(oracle(name) / "model/model.safetensors");
  std::vector<TensorHeading> headings;
  std::string data;
  for (const auto& [tensor_name, stored] : original.tensors()) {
    TensorHeading heading{tensor_name, stored.shape};
    change(heading);
    if (heading.name.empty()) continue;
    const Tensor floats = read_floats(original, tensor_name);
    std::string bytes(floats.cols() * size_of(heading.dtype), '\0');
    narrow(floats.floats(), heading.dtype, std::as_writable_bytes(std::span(bytes)));
    data += bytes;
    headings.push_back(heading);
  }
  scratch.write("model.safetensors", safetensors_header(headings) + data);
  scratch.write("config.json", read_bytes(oracle(name) / "model/config.json", kMiB));
  return scratch.path();
}

std::vector<float> all_weights(const LoadedModel& model) {
  std::vector<float> weights;
  model.for_each_parameter([&](Parameter& parameter) {
    Tensor floats({parameter.shape.rows, parameter.shape.cols});
    widen(parameter.value.any_matrix(), floats.matrix());
    weights.insert(weights.end(), floats.floats().begin(), floats.floats().end());
  });
  return weights;
}

std::string exported(const Model& model, const WeightStream& stream) {
  std::string file = stream.header(model);
  for (const auto& layer : model.layers()) {
    std::vector<size_t> sizes;
    stream.write(*layer, Workspace(), [&](std::span<const std::byte> piece) {
      sizes.push_back(piece.size());
      file.append(reinterpret_cast<const char*>(piece.data()), piece.size());
    });
    CHECK(sizes == stream.piece_sizes(*layer));
  }
  return file;
}

TEST_CASE("a safetensors file that is cut anywhere is refused") {
  const Scratch scratch;
  const std::string whole = safetensors_header({{"a", {2, 3}}, {"b", {2}, Dtype::kF16}}) + std::string(28, '\0');
  CHECK(SafetensorsFile(scratch.write("whole", whole)).tensors().size() == 2);
  for (size_t length = 0; length < whole.size(); ++length) {
    CHECK_THROWS_AS(SafetensorsFile(scratch.write("cut", whole.substr(0, length))), InputError);
  }
}

TEST_CASE("an inconsistent safetensors header is refused with the file and the cause") {
  const std::vector<std::pair<std::string, std::string>> cases{
      {length_field(~0ULL) + "{}", "header claims 18446744073709551615 bytes"},
      {"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
      {file_with("[]", 0), "not a JSON object"},
      {file_with("{\"a\":", 0), "in its header"},
      {file_with(std::string(100'000, '['), 0), "in its header"},
      {file_with(R"({"a": 1})", 0), "\"a\" lacks"},
      {file_with("{" + entry("a", "-1", "0, 4") + "}", 4), "\"a\" lacks"},
      {file_with("{" + entry("a", "1e30", "0, 4") + "}", 4), "\"a\" lacks"},
      {file_with("{" + entry("a", "1", "4, 0") + "}", 4), "\"a\" lacks"},
      {file_with("{" + entry("a", "1", "4") + "}", 4), "\"a\" lacks"},
      {file_with("{" + entry("a", "3", "0, 8") + "}", 8), "is F32 [3] but has 8 bytes"},
      {file_with("{" + entry("a", "4611686018427387905", "0, 4") + "}", 4), "but has 4 bytes"},
      {file_with("{" + entry("a", "4294967296, 4294967296", "0, 0") + "}", 0), "but has 0 bytes"},
      {file_with("{" + entry("a", "1", "18446744073709551611, 18446744073709551615") + "}", 4), "cut short"},
      {file_with("{" + entry("a", "2", "0, 8") + "," + entry("b", "2", "4, 12") + "}", 12), "overlap"}};
  const Scratch scratch;
  for (const auto& one : cases) {
    const std::string message =
        message_of<InputError>([&] { const SafetensorsFile file(scratch.write("bad.safetensors", one.first)); });
    INFO(message);
    CHECK(contains(message, "bad.safetensors"));
    CHECK(contains(message, one.second));
  }
}

TEST_CASE("a 16-bit tensor past 4 GiB is read, in several pieces") {
  constexpr size_t kHole = 4 * kGiB + 64;
  Tensor expected = random_tensor(1, 70'001, 1);
  Tensor halves({1, expected.cols(), Dtype::kF16});
  narrow(expected.floats(), Dtype::kF16, halves.bytes());
  widen(halves.any_matrix(), expected.matrix());

  const Scratch scratch;
  const std::string header = safetensors_header({{"hole", {kHole / 4}}, {"far", {halves.cols()}, Dtype::kF16}});
  File sparse = File::create(scratch / "sparse");
  sparse.append(header);
  sparse.write(header.size() + kHole, halves.bytes());
  CHECK(same_bits(read_floats(SafetensorsFile(sparse.path()), "far"), expected));
}

TEST_CASE("GPT-2's tensors are found without their prefix, and its table under the head's name") {
  const Scratch scratch;
  const fs::path folder = rewritten(scratch, "gpt2-tied", [](TensorHeading& heading) {
    heading.name = heading.name.substr(heading.name.find('.') + 1);
    if (heading.name == "wte.weight") heading.name = "lm_head.weight";
  });
  CHECK(all_weights({source_in(folder), {}}) == all_weights({oracle_source("gpt2-tied"), {}}));
}

TEST_CASE("F16 weights are widened for training, and kept as they are when frozen") {
  const Scratch scratch;
  const ModelSource source =
      source_in(rewritten(scratch, "llama", [](TensorHeading& heading) { heading.dtype = Dtype::kF16; }));
  const LoadedModel frozen(source, {.training = false, .frozen_dtype = source.frozen_dtype()});
  CHECK(frozen.head().table().shape.dtype == Dtype::kF16);
  CHECK(frozen.head().table().gradient.empty());
  CHECK(all_weights(frozen) == all_weights({source, {}}));
  CHECK(relative_error(all_weights(frozen), all_weights({oracle_source("llama"), {}})) <= 0x1p-11);
}

TEST_CASE("weights that do not fit the config are refused by name") {
  const Scratch scratch;
  const auto refusal = [&](FunctionRef<void(TensorHeading&)> change) {
    const ModelSource source = source_in(rewritten(scratch, "llama", change));
    return message_of<InputError>([&] { source.check(Model(source.spec, {})); });
  };
  CHECK(contains(refusal([](TensorHeading& heading) {
                   heading.name.resize(heading.name == "lm_head.weight" ? 0 : heading.name.size());
                 }),
                 "lacks the tensor \"lm_head.weight\""));
  CHECK(contains(refusal([](TensorHeading& heading) { std::ranges::reverse(heading.shape); }), "config.json asks for"));
  fs::rename(scratch / "model.safetensors", scratch / "pytorch_model.bin");
  CHECK(contains(message_of<InputError>([&] { source_in(scratch.path()); }), "pytorch_model.bin"));
}

TEST_CASE("an adapter is refused unless all of it would be used") {
  const auto refusal = [](const LoraSettings& lora) {
    return message_of<InputError>(
        [&] { oracle_source("qwen3").start_adapter_from(oracle("lora-qwen3") / "adapter", lora, {}); });
  };
  CHECK(refusal({3, 6, {}}) == "(nothing thrown)");
  CHECK(contains(refusal({4, 6, {}}), "--lora-rank is 4"));
  CHECK(contains(refusal({3, 6, {"q_proj"}}), "--lora-targets"));
}

TEST_CASE("an export loads as the same weights") {
  for (const std::string_view name : {"gpt2-tied", "qwen3", "llama-bf16"}) {
    CAPTURE(name);
    const ModelSource source = oracle_source(name);
    const LoadedModel model(source, {});
    const Scratch scratch;
    scratch.write("config.json", source.config_text);
    scratch.write("model.safetensors", exported(model, {.dtype = source.frozen_dtype()}));
    CHECK(all_weights({source_in(scratch.path()), {}}) == all_weights(model));
  }
}

TEST_CASE("an export adds the adapter's product to each weight") {
  for (const std::string name : {"gpt2", "qwen3"}) {
    const LoraSettings lora{3, 6, {}};
    const fs::path folder = oracle("lora-" + name) / "adapter";
    ModelSource source = oracle_source(name == "gpt2" ? "gpt2-tied" : name);
    source.start_adapter_from(folder, lora, {});
    const Scratch scratch;
    const SafetensorsFile merged(scratch.write("merged", exported(LoadedModel(source, {.lora = lora}), {})));
    const SafetensorsFile base(source.folder / "model.safetensors");
    const SafetensorsFile adapter(folder / "adapter_model.safetensors");
    for (const std::string& module : source.spec.linear_modules()) {
      const std::string stem = source.spec.body_prefix + source.spec.block_prefix + "1." + module;
      const Tensor a = read_floats(adapter, "base_model.model." + stem + ".lora_A.weight");
      const Tensor b = read_floats(adapter, "base_model.model." + stem + ".lora_B.weight");
      const size_t inputs = a.cols() / lora.rank;
      const size_t outputs = b.cols() / lora.rank;
      Tensor expected = read_floats(base, stem + ".weight");
      for (size_t at = 0; at < expected.cols(); ++at) {
        const size_t in = source.spec.transposed_weights ? at / outputs : at % inputs;
        const size_t out = source.spec.transposed_weights ? at % outputs : at / inputs;
        for (size_t k = 0; k < lora.rank; ++k) {
          expected.floats()[at] += 2 * b.floats()[out * lora.rank + k] * a.floats()[k * inputs + in];
        }
      }
      CAPTURE(stem);
      CHECK(relative_error(read_floats(merged, stem + ".weight").floats(), expected.floats()) < 1e-6);
    }
  }
}

}  // namespace
}  // namespace stagecoach::test
