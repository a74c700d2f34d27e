#pragma once

#include <fmt/core.h>

#include <array>

#include "formats/model_source.h"
#include "model/architectures/architectures.h"
#include "support/families.h"
#include "support/scratch.h"

namespace stagecoach::test {

inline fs::path oracle(std::string_view name) { return fixture("oracle") / name; }

inline ModelSource source_in(const fs::path& folder) { return ModelSource::find(folder, HubFiles::kAll, {}); }
inline ModelSource oracle_source(std::string_view name) { return source_in(oracle(name) / "model"); }

/// `members` is the rest of a config.json, without the braces.
inline ModelSpec spec_of(std::string_view type, std::string_view members = "") {
  const std::string text = fmt::format(R"({{"model_type": "{}"{}{}}})", type, members.empty() ? "" : ", ", members);
  return model_spec(Config(text, "config.json"));
}

/// A source of random weights.
inline ModelSource random_source(ModelSpec spec) {
  ModelSource source;
  source.spec = std::move(spec);
  return source;
}

/// A model with all its weights, on the heap.
class LoadedModel : public Model {
 public:
  LoadedModel(const ModelSource& source, ModelOptions options) : Model(source.spec, std::move(options)) {
    for (const auto& layer : layers()) source.load(*layer, Workspace(), 1);
  }

  void for_each_parameter(FunctionRef<void(Parameter&)> visit) const {
    for (const auto& layer : layers()) {
      for (Parameter& parameter : layer->parameters()) visit(parameter);
    }
  }
};

/// An F32 copy of a stored tensor, as one row.
inline Tensor read_floats(const SafetensorsFile& file, const std::string& name) {
  const StoredTensor& stored = file.tensors().at(name);
  Tensor floats({1, stored.bytes.size() / size_of(stored.dtype.value_or(Dtype::kF32))});
  file.read(stored, Dtype::kF32, floats.bytes());
  return floats;
}

/// The number, or the list of numbers, after the first `"key":` of a JSON file.
inline std::vector<double> numbers_after(const fs::path& path, std::string_view key) {
  const std::string text = read_bytes(path, kMiB);
  const char* at = &text.at(text.find_first_not_of(' ', text.find(':', text.find(fmt::format("\"{}\"", key))) + 1));
  if (*at != '[') return {std::strtod(at, nullptr)};
  std::vector<double> numbers;
  for (char* end = nullptr; *at == '[' || *at == ','; at = end) numbers.push_back(std::strtod(at + 1, &end));
  return numbers;
}

}  // namespace stagecoach::test
