#include "model/parameter.h"

#include <array>
#include <cmath>
#include <numeric>

#include "base/error.h"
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

size_t Parameter::bands_bytes() const {
  if (use.coding) return 0;
  const Factor plain = factor().plain;
  return (use.int8_forward ? BandedWeight::bytes_for(plain.rows(), plain.cols()) : 0) +
         (use.int8_backward ? BandedWeight::bytes_for(plain.cols(), plain.rows()) : 0);
}

void Parameter::allocate_bands(BufferPool* pool) {
  const Factor plain = factor().plain;
  if (use.int8_forward) forward_bands = BandedWeight(plain.rows(), plain.cols(), pool);
  if (use.int8_backward) backward_bands = BandedWeight(plain.cols(), plain.rows(), pool);
}

size_t Parameter::held_bytes() const {
  const Factor plain = factor().plain;
  const size_t weights = use.banded_alone ? bands_bytes()
                         : use.coding     ? PackedWeight::bytes_for(plain.rows(), plain.cols(), *use.coding)
                                          : shape.bytes();
  return weights + (use.int8_backward ? float_bytes(1, plain.cols()) : 0);
}

void Parameter::allocate_balance(BufferPool* pool) {
  if (!use.int8_backward) return;
  balance = Tensor({1, factor().plain.cols()}, pool);
  std::ranges::fill(balance.floats(), 1.0F);
}

void Parameter::allocate(const Workspace& workspace) {
  release();
  allocate_balance(workspace.pool);
  for (Tensor* storage : {&value, &gradient}) {
    *storage = Tensor(shape, workspace.pool);
    fill_zero(workspace.threads, storage->bytes());
    if (!trainable()) break;
  }
}

void Parameter::keep_codes(const Workspace& workspace, Hasher& hasher) {
  // The codes come first, so that the value leaves no gap in the pool.
  if (use.coding) {
    packed = PackedWeight(factor().plain.rows(), factor().plain.cols(), *use.coding, workspace.pool);
  } else {
    allocate_bands(workspace.pool);
  }
  allocate_balance(workspace.pool);
  value = original(workspace);
  original_hash = hash_bytes(value.bytes());
  add_to_hash(hasher);
  repack(workspace.threads);
  value = {};
}

void Parameter::keep_stored_codes(const Workspace& workspace, FunctionRef<void(PackedWeight&)> fill) {
  release();
  packed = PackedWeight(factor().plain.rows(), factor().plain.cols(), use.coding.value(), workspace.pool);
  packed.clear();
  fill(packed);
  allocate_balance(workspace.pool);
  if (balance.empty()) return;
  Tensor floats;
  read_rows({0, shape.rows}, floats, workspace.pool);
  value = std::move(floats);
  repack(workspace.threads);
  value = {};
}

void Parameter::add_to_hash(Hasher& hasher) const {
  if (use.keeps_stored_codes()) return hasher.add(packed.bytes());
  if (use.coding) return hasher.add(std::as_bytes(std::span(&original_hash, 1)));
  constexpr size_t kRowsAtOnce = 4;
  Tensor scratch;
  for (size_t row = 0; row < shape.rows; row += kRowsAtOnce) {
    const AnyMatrix rows = read_rows(run_from(row, kRowsAtOnce, shape.rows), scratch, nullptr);
    hasher.add({rows.data, rows.row(rows.rows)});
  }
}

void Parameter::release() {
  value = gradient = balance = squares = Tensor();
  packed = {};
  forward_bands = backward_bands = {};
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
        const size_t first = tensor.elements_before() + at;
        for (size_t index = 0; index < count; ++index) run[index] = draw(initializer, own, first + index);
        narrow(std::span(run).first(count), shape.dtype, bytes.subspan(at * size_of(shape.dtype)));
      }
    });
  }
}

RightFactor Parameter::factor() const {
  RightFactor right({{value.bytes().data(), shape.dtype, shape.rows, shape.cols, shape.cols}, !use.inputs_in_rows},
                    packed);
  if (!forward_bands.empty()) right.int8.bands = &forward_bands;
  if (!backward_bands.empty()) right.flipped_int8.bands = &backward_bands;
  right.flipped_int8.balance = balance.floats();
  return right;
}

void Parameter::pack(const Workspace& scratch, BufferPool* pool) {
  if (value.empty() || !packed.empty()) return;
  allocate_bands(pool);
  repack(scratch.threads);
  if (!use.packing) return;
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
  if (value.empty()) return;
  const Factor plain = factor().plain;
  if (!packed.empty() && !use.keeps_stored_codes()) packed.fill(threads, plain);
  if (!forward_bands.empty()) forward_bands.fill(threads, plain);
  if (balance.empty()) return;
  threads.for_ranges(plain.cols(), kPanelCols, [&](Range outputs) {
    find_balance(plain.slice({0, plain.rows()}, outputs).flipped(),
                 balance.floats().subspan(outputs.begin, outputs.size()));
  });
  if (!backward_bands.empty()) backward_bands.fill(threads, plain.flipped(), balance.floats());
}

size_t Parameter::packed_bytes() const {
  const size_t bands = use.banded_alone ? 0 : bands_bytes();
  if (!use.packing) return bands;
  const Factor plain = factor().plain;
  const size_t bytes = PackedWeight::bytes_for(plain.rows(), plain.cols(), *use.packing);
  return bands + bytes - std::min(bytes, packing_scratch_bytes());
}

AnyMatrix Parameter::read_rows(Range rows, Tensor& scratch, BufferPool* pool) const {
  if (!value.empty() || (packed.empty() && !use.is_lossy())) return value.any_matrix().slice_rows(rows);
  if (use.is_lossy() || dtype_of(packed.holding()) != shape.dtype) {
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
