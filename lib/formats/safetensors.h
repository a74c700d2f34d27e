#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/file.h"
#include "tensor/dtype.h"

namespace stagecoach {

inline constexpr size_t kMostSafetensorsHeaderBytes = 100'000'000;

struct StoredTensor {
  /// Nothing for a type that holds no weights that we can use.
  std::optional<Dtype> dtype;
  std::string dtype_name;
  std::vector<size_t> shape;
  /// In the file.
  Range bytes;

  /// Up to `count` of its elements, from `first` on. The shape stays.
  StoredTensor elements(size_t first, size_t count) const {
    const size_t size = size_of(dtype.value_or(Dtype::kF32));
    return {dtype, dtype_name, shape, run_from(bytes.begin + first * size, count * size, bytes.end)};
  }
};

/// A safetensors file whose header has been checked against its size. Tensors are read only when asked for.
class SafetensorsFile {
 public:
  /// A cut or inconsistent file is an `InputError`.
  explicit SafetensorsFile(const fs::path& path);

  const fs::path& path() const { return file_.path(); }
  const std::map<std::string, StoredTensor>& tensors() const { return tensors_; }

  /// Fills `into` with the tensor's first elements as `dtype`, which is the tensor's own or F32.
  void read(const StoredTensor& tensor, Dtype dtype, std::span<std::byte> into) const;
  /// As they are stored, from its byte `first` on.
  void read_bytes(const StoredTensor& tensor, std::span<std::byte> into, size_t first = 0) const {
    file_.read(tensor.bytes.begin + first, into);
  }
  /// Visits its bytes, a piece at a time.
  void copy(const StoredTensor& tensor, FunctionRef<void(std::span<const std::byte>)> visit) const;

 private:
  File file_;
  std::map<std::string, StoredTensor> tensors_;
};

struct TensorHeading {
  std::string name;
  std::vector<size_t> shape;
  Dtype dtype = Dtype::kF32;
  /// If set, it has this one's type, whatever that is.
  const StoredTensor* like = nullptr;
};

/// The start of a file in which the bytes of these tensors follow, in order.
std::string safetensors_header(const std::vector<TensorHeading>& tensors);

/// "[768, 3072]"
std::string format_shape(const std::vector<size_t>& shape);

}  // namespace stagecoach
