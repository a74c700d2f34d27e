#pragma once

#include <span>

#include "tensor/buffer_pool.h"
#include "tensor/matrix.h"

namespace stagecoach {

struct TensorShape {
  size_t rows = 0;
  size_t cols = 0;
  Dtype dtype = Dtype::kF32;

  size_t elements() const { return rows * cols; }
  size_t bytes() const { return elements() * size_of(dtype); }
  bool operator==(const TensorShape&) const = default;
};

/// A dense [rows, cols] array that owns its memory. A copy is independent, and comes from the same pool.
class Tensor {
 public:
  Tensor() = default;
  /// The elements are not initialised. Without a pool they are on the heap. A pool must outlive its tensors.
  explicit Tensor(TensorShape shape, BufferPool* pool = nullptr);

  Tensor(const Tensor& other);
  Tensor(Tensor&& other) noexcept { swap(other); }
  Tensor& operator=(Tensor other) noexcept {
    swap(other);
    return *this;
  }
  ~Tensor();

  const TensorShape& shape() const { return shape_; }
  size_t rows() const { return shape_.rows; }
  size_t cols() const { return shape_.cols; }
  size_t memory_bytes() const { return shape_.bytes(); }
  bool empty() const { return data_ == nullptr; }
  BufferPool* pool() const { return pool_; }

  std::span<std::byte> bytes() { return {data_, memory_bytes()}; }
  std::span<const std::byte> bytes() const { return {data_, memory_bytes()}; }
  AnyMatrix any_matrix() const { return {data_, shape_.dtype, rows(), cols(), cols()}; }
  AnyOutput any_output() { return {data_, shape_.dtype, rows(), cols(), cols()}; }

  // These throw if the tensor has another dtype.
  std::span<float> floats() { return {data_as<float>(Dtype::kF32), shape_.elements()}; }
  std::span<const float> floats() const { return {data_as<float>(Dtype::kF32), shape_.elements()}; }
  std::span<Token> tokens() { return {data_as<Token>(Dtype::kI32), shape_.elements()}; }
  std::span<const Token> tokens() const { return {data_as<Token>(Dtype::kI32), shape_.elements()}; }
  Matrix matrix() { return {floats().data(), rows(), cols()}; }
  ConstMatrix matrix() const { return {floats().data(), rows(), cols()}; }

 private:
  template <typename Element>
  Element* data_as(Dtype dtype) const {
    if (dtype != shape_.dtype) throw_wrong_dtype(dtype);
    return reinterpret_cast<Element*>(data_);
  }
  [[noreturn]] void throw_wrong_dtype(Dtype wanted) const;
  void swap(Tensor& other) noexcept;

  TensorShape shape_;
  BufferPool* pool_ = nullptr;
  std::byte* data_ = nullptr;
};

/// Token ids as an I32 tensor of [tokens, 1].
Tensor token_tensor(std::span<const Token> tokens, BufferPool* pool = nullptr);

/// The bytes of an F32 tensor.
constexpr size_t float_bytes(size_t rows, size_t cols) { return rows * cols * sizeof(float); }

}  // namespace stagecoach
