#include "formats/weight_stream.h"

#include "base/error.h"
#include "base/hash.h"
#include "formats/output_lengths.h"
#include "kernels/convert.h"
#include "kernels/matmul.h"
#include "model/layers/trained_tokens.h"

namespace stagecoach {
namespace {

bool includes(const WeightStream& stream, const Layer& layer, const Parameter& parameter) {
  if (stream.adapter) return layer.is_in_adapter(parameter);
  return parameter.role != Role::kAdapter && DenseSpec::folder_of(parameter.tensors.front().name) == stream.module;
}

/// Calls `visit` with runs of whole rows, as they are stored. A vector is one row.
void for_each_run(const NamedTensor& tensor, FunctionRef<void(Range rows)> visit) {
  const size_t cols = tensor.stored_shape().back();
  const size_t rows = tensor.elements.size() / cols;
  const size_t step = std::max<size_t>(1, WeightStream::kPieceBytes / float_bytes(1, cols));
  for (size_t row = 0; row < rows; row += step) visit(run_from(row, step, rows));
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
  if (update.b_cols) {
    const ConstMatrix own = b.slice_cols(*update.b_cols);
    return matmul(workspace, Product::kAtB, (update.transposed ? a : own).slice_cols(rows), update.transposed ? own : a,
                  weights, adding);
  }
  if (!update.transposed) return matmul(workspace, Product::kAB, b.slice_rows(rows), a, weights, adding);
  Tensor a_t = workspace.floats(rows.size(), a.rows);
  for (size_t row = 0; row < a_t.rows(); ++row) {
    for (size_t col = 0; col < a.rows; ++col) a_t.matrix().row(row)[col] = a.row(col)[rows.begin + row];
  }
  matmul(workspace, Product::kABt, a_t.matrix(), b, weights, adding);
}

/// Some rows of a tensor, with any low-rank update. `original` is the parameter's value if its use is lossy.
Tensor updated_rows(const Workspace& workspace, const Parameter& parameter, const Tensor& original,
                    const NamedTensor& tensor, Range rows) {
  if (tensor.reversed_experts > 0) {
    Tensor stored = workspace.floats(rows.size(), tensor.shape.front());
    for_reversed_rows(tensor, rows,
                      [&](size_t place, size_t held) { stored.floats()[place] = parameter.value.floats()[held]; });
    return stored;
  }
  const size_t cols = tensor.shape.back();
  const Range held{tensor.elements.begin / cols + rows.begin, tensor.elements.begin / cols + rows.end};
  Tensor floats = workspace.floats(rows.size(), cols);
  if (!original.empty()) {
    widen(original.any_matrix().slice_rows(held), floats.matrix());
  } else if (parameter.is_matrix()) {
    Tensor unpacked;
    widen(parameter.read_rows(held, unpacked, workspace.pool), floats.matrix());
  } else {
    widen(parameter.value.any_matrix().slice_cols(tensor.elements), floats.matrix());
  }
  if (tensor.update) merge(workspace, *tensor.update, rows, floats.matrix());
  return floats;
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
        if (const auto fused = model.spec().fuses_experts ? fused_part_of(tensor.name) : std::nullopt) {
          if (fused->expert + fused->part > 0) continue;
          headings.push_back({model.spec().stored_name(fused->name),
                              fused->fused_shape(tensor.shape, model.spec().mixture.experts), dtype});
          continue;
        }
        const std::string name = !adapter ? model.spec().stored_name(tensor.name).substr(module.size())
                                 : parameter.role == Role::kAdapter ? tensor.name
                                                                    : peft_name(tensor.name, "");
        headings.push_back({name, tensor.stored_shape(), dtype});
      }
    }
  }
  for (const PassedTensor& tensor : passed) {
    headings.push_back(tensor.heading());
  }
  return safetensors_header(headings);
}

std::vector<size_t> WeightStream::piece_sizes(const Layer& layer) const {
  std::vector<size_t> sizes;
  for (const Parameter& parameter : layer.parameters()) {
    if (!includes(*this, layer, parameter)) continue;
    for (const NamedTensor& tensor : parameter.tensors) {
      for_each_run(tensor,
                   [&](Range rows) { sizes.push_back(rows.size() * tensor.stored_shape().back() * size_of(dtype)); });
    }
  }
  return sizes;
}

void WeightStream::write(const Layer& layer, const Workspace& workspace, ByteSink sink) const {
  for (const Parameter& parameter : layer.parameters()) {
    if (!includes(*this, layer, parameter)) continue;
    const Tensor original = parameter.use.is_lossy() ? read_again(parameter, workspace) : Tensor();
    for (const NamedTensor& tensor : parameter.tensors) {
      const auto updated = [&](Range rows) { return updated_rows(workspace, parameter, original, tensor, rows); };
      std::optional<OutputLengths> dora;
      if (const std::optional<LowRankUpdate>& update = tensor.update; update && update->lengths) {
        OutputLengths& lengths =
            dora.emplace(update->lengths->value.floats().subspan(update->lengths_at.begin, update->lengths_at.size()),
                         update->transposed);
        for_each_run(tensor, [&](Range rows) { lengths.measure(updated(rows).matrix(), rows.begin); });
      }
      for_each_run(tensor, [&](Range rows) {
        Tensor floats = updated(rows);
        if (dora) dora->scale(floats.matrix(), rows.begin);
        if (const std::optional<LoraSettings>& lora = layer.options().lora; lora && parameter.trained_rows) {
          replace_rows(lora->tokens, parameter.trained_rows->value.matrix(), rows.begin, floats.matrix());
        }
        Tensor piece({rows.size(), floats.cols(), dtype}, workspace.pool);
        narrow(floats.floats(), dtype, piece.bytes());
        sink(piece.bytes());
      });
    }
  }
}

}  // namespace stagecoach
