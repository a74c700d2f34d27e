#include "model/layers/carried_tensors.h"

#include "kernels/rows.h"

namespace stagecoach {
namespace {

/// Calls `visit(index, its columns at the edge)` for each tensor that crosses the edge before `layer`.
void for_each_crossing(const ModelSpec& spec, size_t layer, FunctionRef<void(size_t, Range)> visit) {
  Range cols{0, spec.width};
  for (size_t index = 0; index < spec.carried.size(); ++index) {
    if (!spec.carried[index].crosses_edge_before(layer)) continue;
    cols = {cols.end, cols.end + spec.carried[index].cols};
    visit(index, cols);
  }
}

}  // namespace

Tensor& CarriedTensors::at(Part part, size_t index) {
  std::vector<Tensor>& all = part == Part::kValues ? values_ : gradients_;
  if (index >= all.size()) all.resize(index + 1);
  return all[index];
}

void CarriedTensors::add_gradient(const Workspace& workspace, size_t index, ConstMatrix grad) {
  Tensor& sum = at(Part::kGradients, index);
  if (!sum.empty()) return add_to(workspace.threads, grad, sum.matrix());
  sum = copy_of(workspace, grad);
}

Tensor CarriedTensors::joined(const Workspace& workspace, const ModelSpec& spec, size_t layer, Part part,
                              Tensor stream) {
  if (spec.carried_cols(layer) == 0) return stream;
  Tensor edge = workspace.floats(stream.rows(), spec.width + spec.carried_cols(layer));
  copy_to(workspace.threads, stream.matrix(), edge.matrix().slice_cols({0, spec.width}));
  for_each_crossing(spec, layer, [&](size_t index, Range cols) {
    copy_to(workspace.threads, at(part, index).matrix(), edge.matrix().slice_cols(cols));
  });
  return edge;
}

Tensor CarriedTensors::split(const Workspace& workspace, const ModelSpec& spec, size_t layer, Part part, Tensor edge) {
  if (spec.carried_cols(layer) == 0) return edge;
  for_each_crossing(spec, layer, [&](size_t index, Range cols) {
    at(part, index) = copy_of(workspace, edge.matrix().slice_cols(cols));
  });
  return copy_of(workspace, edge.matrix().slice_cols({0, spec.width}));
}

void CarriedTensors::keep_for(const ModelSpec& spec, Range layers) {
  for (size_t index = 0; index < values_.size(); ++index) {
    if (!spec.carried[index].is_read_in(layers)) values_[index] = {};
  }
  for (Tensor& gradient : gradients_) gradient = {};
}

size_t CarriedTensors::memory_bytes() const {
  size_t bytes = 0;
  for (const std::vector<Tensor>* all : {&values_, &gradients_}) {
    for (const Tensor& tensor : *all) bytes += tensor.memory_bytes();
  }
  return bytes;
}

}  // namespace stagecoach
