#include "e2e/model_copy.h"

#include "formats/safetensors.h"

namespace stagecoach::test {

FolderCopy::FolderCopy(std::string_view original) : prefix_(original.ends_with("adapter") ? "adapter_" : "") {
  fs::copy(oracle(original), path());
  const SafetensorsFile file(path() / (prefix_ + "model.safetensors"));
  tensors = read_weights(file.path());
  for (const auto& [name, tensor] : file.tensors()) shapes[name] = tensor.shape;
}

void FolderCopy::set(const Json& keys) const {
  Json config = read_json_object(path() / (prefix_ + "config.json"));
  config.update(keys);
  scratch_.write(prefix_ + "config.json", config.dump());
}

void FolderCopy::save() const {
  std::vector<TensorHeading> headings;
  std::string bytes;
  for (const auto& [name, values] : tensors) {
    headings.push_back({name, shapes.contains(name) ? shapes.at(name) : std::vector{values.size()}});
    bytes.append(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float));
  }
  scratch_.write(prefix_ + "model.safetensors", safetensors_header(headings) + bytes);
}

}  // namespace stagecoach::test
