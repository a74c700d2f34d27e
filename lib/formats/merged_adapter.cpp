#include "formats/merged_adapter.h"

#include <fmt/core.h>

#include "base/hash.h"
#include "formats/fused_experts.h"
#include "formats/output_lengths.h"
#include "kernels/rows.h"
#include "model/layers/trained_tokens.h"

namespace stagecoach {
namespace {

Tensor flipped_copy(const Tensor& floats) {
  Tensor flipped({floats.cols(), floats.rows()});
  transpose_words(floats.matrix(), flipped.matrix());
  return flipped;
}

}  // namespace

MergedAdapter::MergedAdapter(AdapterContents contents, const ModelSpec& spec)
    : contents_(std::move(contents)), prefix_(spec.optional_prefix()) {}

Tensor MergedAdapter::read(const std::string& name) const {
  const StoredTensor& stored = contents_.file.tensors().at(name);
  Tensor floats({stored.shape.size() > 1 ? stored.shape[0] : 1, stored.shape.back()});
  contents_.file.read(stored, Dtype::kF32, floats.bytes());
  return floats;
}

bool MergedAdapter::replaces(const Parameter& parameter) const {
  return std::ranges::all_of(parameter.tensors,
                             [&](const NamedTensor& tensor) { return contents_.wholes.contains(key_of(tensor)); });
}

std::pair<Tensor, Tensor> MergedAdapter::expert_factors(const AdapterContents::Update& update,
                                                        const NamedTensor& tensor) const {
  const FusedPart place = fused_part_of(tensor.name).value_or(FusedPart());
  for (const std::string& name : {update.a, update.b}) {
    if (!kept_.contains(name)) kept_[name] = read(name);
  }
  const ConstMatrix a = kept_[update.a].matrix();
  const ConstMatrix b = kept_[update.b].matrix();
  const size_t rank = update.size.rank;
  const auto element = [&](bool of_a, size_t side, size_t narrow) {
    return of_a ? a.row(place.expert * rank + narrow)[side] : b.row(side)[narrow * update.experts + place.expert];
  };
  const bool a_has_rows = update.swapped || update.transposed;
  Tensor left({tensor.shape[0], rank});
  Tensor right({rank, tensor.shape[1]});
  for (size_t narrow = 0; narrow < rank; ++narrow) {
    for (size_t row = 0; row < left.rows(); ++row) {
      left.matrix().row(row)[narrow] = element(a_has_rows, place.part * left.rows() + row, narrow);
    }
    for (size_t col = 0; col < right.cols(); ++col) {
      right.matrix().row(narrow)[col] = element(!a_has_rows, col, narrow);
    }
  }
  if (place.expert + 1 == update.experts && place.part + 1 == place.parts) {
    kept_.erase(update.a);
    kept_.erase(update.b);
  }
  return {std::move(left), std::move(right)};
}

std::pair<Tensor, Tensor> MergedAdapter::factors_of(const AdapterContents::Update& update,
                                                    const NamedTensor& tensor) const {
  if (update.experts > 0) return expert_factors(update, tensor);
  if (update.transposed) return {flipped_copy(read(update.a)), flipped_copy(read(update.b))};
  return {read(update.b), read(update.a)};
}

void MergedAdapter::add_to(Parameter& parameter, const Threads& threads) const {
  for (const NamedTensor& tensor : parameter.tensors) {
    const std::string key = key_of(tensor);
    if (const auto whole = contents_.wholes.find(key); whole != contents_.wholes.end()) {
      const StoredTensor& stored = contents_.file.tensors().at(whole->second.name);
      contents_.file.read(stored.elements(tensor.elements_before(), tensor.elements.size()), Dtype::kF32,
                          bytes_of(parameter.value, tensor));
    }
    if (const auto rows = contents_.rows.find(key); rows != contents_.rows.end()) {
      replace_rows(rows->second.tokens, read(rows->second.name).matrix(), tensor.rows_before, parameter.value.matrix());
    }
    const auto found = contents_.updates.find(key);
    if (found == contents_.updates.end()) continue;
    const AdapterContents::Update& update = found->second;
    const auto [left, right] = factors_of(update, tensor);
    const Matrix weight{&parameter.value.floats()[tensor.elements.begin], tensor.shape[0], tensor.shape[1]};
    add_portable_product(threads, left.matrix().slice_rows({tensor.rows_before, tensor.rows_before + weight.rows}),
                         right.matrix(), update.size.scale(), weight);
    if (update.lengths.empty()) continue;
    const Tensor wanted = read(update.lengths);
    OutputLengths lengths(wanted.floats(), update.transposed);
    lengths.measure(weight, tensor.rows_before);
    lengths.scale(weight, tensor.rows_before);
  }
}

std::uint64_t MergedAdapter::fingerprint() const {
  const float first_scale = contents_.updates.begin()->second.size.scale();
  std::string parts = fmt::format("{} {}", file_checksum(contents_.file.path()), first_scale);
  for (const auto& [weight, update] : contents_.updates) {
    if (update.size.scale() != first_scale) parts += fmt::format(" {} {}", weight, update.size.scale());
  }
  return hash_text(parts);
}

bool MergedAdapter::holds(const fs::path& weights) const {
  return file_checksum(contents_.file.path()) == file_checksum(weights);
}

}  // namespace stagecoach
