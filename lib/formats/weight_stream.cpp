#include "formats/weight_stream.h"

#include "base/error.h"
#include "base/hash.h"
#include "formats/adapter_files.h"
#include "kernels/convert.h"
#include "kernels/matmul.h"
#include "model/layers/trained_tokens.h"

namespace stagecoach {
namespace {

bool includes(const WeightStream& stream, const Layer& layer, const Parameter& parameter) {
  if (stream.adapter) return layer.is_in_adapter(parameter);
  return parameter.role != Role::kAdapter && DenseSpec::folder_of(parameter.tensors.front().name) == stream.module;
}

/// Calls `visit` with runs of whole rows of each tensor. A vector is one row.
void for_each_piece(const WeightStream& stream, const Layer& layer,
                    FunctionRef<void(const Parameter&, const NamedTensor&, Range rows)> visit) {
  for (const Parameter& parameter : layer.parameters()) {
    if (!includes(stream, layer, parameter)) continue;
    for (const NamedTensor& tensor : parameter.tensors) {
      const size_t rows = tensor.elements.size() / tensor.shape.back();
      const size_t step = std::max<size_t>(1, WeightStream::kPieceBytes / float_bytes(1, tensor.shape.back()));
      for (size_t row = 0; row < rows; row += step) visit(parameter, tensor, {row, std::min(row + step, rows)});
    }
  }
}

/// A weight that is held only as codes is exported as its files have it.
Tensor read_again(const Parameter& parameter, const Workspace& workspace) {
  Tensor original = parameter.original(workspace);
  if (hash_bytes(original.bytes()) == parameter.original_hash) return original;
  throw Error(
      "the base model's \"{}\" has changed on the disk since it was read. Restore it, and run `stagecoach export`.",
      parameter.tensors.front().name);
}

/// Adds the rows `rows` of the update to `weights`.
void merge(const Workspace& workspace, const LowRankUpdate& update, Range rows, Matrix weights) {
  const ConstMatrix a = update.a->value.matrix().slice_rows(update.a_rows);
  const ConstMatrix b = update.b->value.matrix().slice_rows(update.b_rows);
  const MatmulOptions adding{.accumulate = true, .scale = update.scale};
  if (!update.transposed) return matmul(workspace, Product::kAB, b.slice_rows(rows), a, weights, adding);
  Tensor a_t = workspace.floats(rows.size(), a.rows);
  for (size_t row = 0; row < a_t.rows(); ++row) {
    for (size_t col = 0; col < a.rows; ++col) a_t.matrix().row(row)[col] = a.row(col)[rows.begin + row];
  }
  matmul(workspace, Product::kABt, a_t.matrix(), b, weights, adding);
}

}  // namespace

std::vector<WeightStream> WeightStream::of_modules(const ModelSpec& spec, Dtype dtype) {
  std::vector<WeightStream> streams;
  if (!spec.sequence_head || !spec.embeds()) return streams;
  for (const DenseSpec& dense : spec.sequence_head->dense) streams.push_back({false, dtype, dense.folder()});
  return streams;
}

std::string WeightStream::header(const Model& model, std::span<const PassedTensor> passed) const {
  std::vector<TensorHeading> headings;
  for (const auto& layer : model.layers()) {
    for (const Parameter& parameter : layer->parameters()) {
      if (!includes(*this, *layer, parameter)) continue;
      for (const NamedTensor& tensor : parameter.tensors) {
        if (tensor.rows_before > 0) continue;
        const std::string wrapper(adapter && parameter.role != Role::kAdapter ? kPeftPrefix : "");
        headings.push_back(
            {wrapper + model.spec().stored_name(tensor.name).substr(module.size()), tensor.whole_shape(), dtype});
      }
    }
  }
  for (const PassedTensor& tensor : passed) {
    headings.push_back({tensor.name, tensor.stored->shape, dtype, tensor.stored});
  }
  return safetensors_header(headings);
}

std::vector<size_t> WeightStream::piece_sizes(const Layer& layer) const {
  std::vector<size_t> sizes;
  for_each_piece(*this, layer, [&](const Parameter&, const NamedTensor& tensor, Range rows) {
    sizes.push_back(rows.size() * tensor.shape.back() * size_of(dtype));
  });
  return sizes;
}

void WeightStream::write(const Layer& layer, const Workspace& workspace, ByteSink sink) const {
  Tensor original;
  for_each_piece(*this, layer, [&](const Parameter& parameter, const NamedTensor& tensor, Range rows) {
    const size_t cols = tensor.shape.back();
    const size_t first = tensor.elements.begin / cols;
    if (first + rows.begin == 0) {
      original = {};
      if (parameter.use.is_lossy()) original = read_again(parameter, workspace);
    }
    Tensor floats = workspace.floats(rows.size(), cols);
    if (!original.empty()) {
      widen(original.any_matrix().slice_rows({first + rows.begin, first + rows.end}), floats.matrix());
    } else if (parameter.is_matrix()) {
      Tensor unpacked;
      widen(parameter.read_rows({first + rows.begin, first + rows.end}, unpacked, workspace.pool), floats.matrix());
    } else {
      widen(parameter.value.any_matrix().slice_cols(tensor.elements), floats.matrix());
    }
    if (tensor.update) merge(workspace, *tensor.update, rows, floats.matrix());
    if (const std::optional<LoraSettings>& lora = layer.options().lora; lora && parameter.trained_rows) {
      replace_rows(lora->tokens, parameter.trained_rows->value.matrix(), rows.begin, floats.matrix());
    }
    Tensor piece({rows.size(), cols, dtype}, workspace.pool);
    narrow(floats.floats(), dtype, piece.bytes());
    sink(piece.bytes());
  });
}

}  // namespace stagecoach
