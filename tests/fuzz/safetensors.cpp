#include "formats/safetensors.h"

#include "fuzz/target.h"

using namespace stagecoach;

void take_input(std::string_view input, const test::Scratch& scratch) {
  const SafetensorsFile file(scratch.write("a.safetensors", input));
  for (const auto& [name, tensor] : file.tensors()) {
    if (!tensor.dtype) continue;
    std::vector<float> values(tensor.bytes.size() / size_of(*tensor.dtype));
    file.read(tensor, Dtype::kF32, std::as_writable_bytes(std::span(values)));
  }
}
