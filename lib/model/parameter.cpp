#include "model/parameter.h"

#include <array>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "base/hash.h"
#include "kernels/convert.h"
#include "kernels/rows.h"

namespace stagecoach {
namespace {

float draw(Initializer initializer, RandomKey key, size_t index) {
  switch (initializer.kind) {
    case Initializer::Kind::kNormal:
      return initializer.size * key.normal(index);
    case Initializer::Kind::kUniform:
      return initializer.size * static_cast<float>(2 * key.uniform(index) - 1);
    case Initializer::Kind::kLogOfUniform:
      return static_cast<float>(std::log(std::lerp(0.01, double{initializer.size}, key.uniform(index))));
    default:
      return initializer.size;
  }
}

}  // namespace

Parameter::Parameter(std::vector<NamedTensor> named, Initializer initializer, Role role, Dtype frozen_dtype)
    : tensors(std::move(named)), initializer(initializer), role(role) {
  const size_t cols = is_matrix() ? tensors.front().shape.back() : 1;
  size_t count = 0;
  for (NamedTensor& tensor : tensors) {
    tensor.elements = {count,
                       count + std::accumulate(tensor.shape.begin(), tensor.shape.end(), size_t{1}, std::multiplies())};
    count = tensor.elements.end;
  }
  shape = is_matrix() ? TensorShape{count / cols, cols, trainable() ? Dtype::kF32 : frozen_dtype}
                      : TensorShape{1, count, Dtype::kF32};
}

size_t Parameter::held_bytes() const {
  return use.bits > 0 ? PackedWeight::bytes_for(factor().plain.rows(), factor().plain.cols(), use.bits) : shape.bytes();
}

void Parameter::allocate(const Workspace& workspace) {
  packed = {};
  for (Tensor* storage : {&value, &gradient}) {
    *storage = Tensor(shape, workspace.pool);
    fill_zero(workspace.threads, storage->bytes());
    if (!trainable()) break;
  }
}

void Parameter::quantize(const Workspace& workspace) {
  // The codes come first, so that the value leaves no gap in the pool.
  packed = PackedWeight(factor().plain.rows(), factor().plain.cols(), use.bits, workspace.pool);
  value = original(workspace);
  original_hash = hash_bytes(value.bytes());
  packed.fill(workspace.threads, factor().plain);
  value = {};
}

void Parameter::release() {
  value = gradient = Tensor();
  packed = {};
}

void Parameter::randomize(const Threads& threads, RandomKey key) {
  constexpr size_t kRun = 1024;
  for (const NamedTensor& tensor : tensors) {
    const RandomKey own = key.with(tensor.name);
    const std::span<std::byte> bytes = bytes_of(value, tensor);
    threads.for_ranges(tensor.elements.size(), kRun, [&](Range range) {
      std::array<float, kRun> run{};
      for (size_t at = range.begin; at < range.end; at += kRun) {
        const size_t count = std::min(kRun, range.end - at);
        for (size_t index = 0; index < count; ++index) run[index] = draw(initializer, own, at + index);
        narrow(std::span(run).first(count), shape.dtype, bytes.subspan(at * size_of(shape.dtype)));
      }
    });
  }
}

RightFactor Parameter::factor() const {
  return {{{value.bytes().data(), shape.dtype, shape.rows, shape.cols, shape.cols}, !use.inputs_in_rows}, packed};
}

void Parameter::pack(const Workspace& scratch, BufferPool* pool) {
  if (!use.packing || !packed.empty()) return;
  Factor plain = factor().plain;
  // The value moves aside, so that the packed copy takes its very place and leaves no gap in the pool.
  Tensor aside;
  if (use.packed_alone) {
    aside = Tensor(shape, scratch.pool);
    std::ranges::copy(value.bytes(), aside.bytes().begin());
    value = {};
    plain.stored = aside.any_matrix();
  }
  packed = PackedWeight(plain.rows(), plain.cols(), *use.packing, pool);
  packed.fill(scratch.threads, plain);
}

void Parameter::repack(const Threads& threads) {
  if (!packed.empty() && !value.empty()) packed.fill(threads, factor().plain);
}

size_t Parameter::packed_bytes() const {
  if (!use.packing) return 0;
  const Factor plain = factor().plain;
  const size_t bytes = PackedWeight::bytes_for(plain.rows(), plain.cols(), *use.packing);
  return bytes - std::min(bytes, packing_scratch_bytes());
}

AnyMatrix Parameter::read_rows(Range rows, Tensor& scratch, BufferPool* pool) const {
  if (packed.empty() || !value.empty()) return value.any_matrix().slice_rows(rows);
  if (packed.quantized() || dtype_of(packed.holding()) != shape.dtype) {
    throw Error("{} is held only as rounded for products", tensors.front().name);
  }
  scratch = {};
  scratch = Tensor({rows.size(), shape.cols, shape.dtype}, pool);
  const Range cols{0, shape.cols};
  packed.read(use.inputs_in_rows ? rows : cols, use.inputs_in_rows ? cols : rows, !use.inputs_in_rows,
              scratch.any_output());
  return scratch.any_matrix();
}

void Parameter::gather(const Workspace& workspace, std::span<const Token> indices, Matrix y) const {
  if (!value.empty()) return gather_rows(workspace.threads, value.any_matrix(), indices, y);
  workspace.threads.for_ranges(indices.size(), 4, [&](Range rows) {
    constexpr size_t kRun = 1024;
    std::array<float, kRun> run;
    for (size_t row = rows.begin; row < rows.end; ++row) {
      const auto index = static_cast<size_t>(indices[row]);
      for (size_t col = 0; col < y.cols; col += kRun) {
        const Range cols = run_from(col, kRun, y.cols);
        const AnyOutput held(reinterpret_cast<std::byte*>(run.data()), shape.dtype, 1, cols.size(), kRun);
        packed.read(cols, {index, index + 1}, true, held);
        widen(held, y.slice_rows({row, row + 1}).slice_cols(cols));
      }
    }
  });
}

}  // namespace stagecoach
