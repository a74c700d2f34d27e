#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/hash.h"
#include "base/random.h"
#include "kernels/product.h"
#include "tensor/workspace.h"

namespace stagecoach {

struct Parameter;

/// What LoRA adds to a weight: scale * b a, transposed if the weight is.
struct LowRankUpdate {
  const Parameter* a = nullptr;
  Range a_rows;
  const Parameter* b = nullptr;
  Range b_rows;
  float scale = 0;
  bool transposed = false;
  /// For DoRA: the length that each output's weights are then scaled to. They are its elements `lengths_at`.
  const Parameter* lengths = nullptr;
  Range lengths_at{};
  /// If set, b is held transposed, as an expert's is, and these of its columns are the outputs.
  std::optional<Range> b_cols{};
};

/// A tensor as files name it: some consecutive elements of a parameter.
struct NamedTensor {
  std::string name;
  std::vector<size_t> shape;
  Range elements{};
  std::optional<LowRankUpdate> update{};
  /// A slice of the head has only some rows of its tensor, and `shape` is of those.
  size_t rows_before = 0;
  size_t rows_after = 0;
  /// Unless 0, it is a factor of LoRA for so many experts, [experts, rank, side], which `peft` stores as
  /// [side, rank, experts].
  size_t reversed_experts = 0;

  std::vector<size_t> whole_shape() const {
    std::vector<size_t> whole = shape;
    whole.front() += rows_before + rows_after;
    return whole;
  }
  /// In a model's or an adapter's file.
  std::vector<size_t> stored_shape() const {
    return reversed_experts > 0 ? std::vector{shape.back(), shape.front()} : whole_shape();
  }
  size_t elements_before() const { return rows_before * shape.back(); }
  size_t whole_elements() const { return elements_before() + elements.size() + rows_after * shape.back(); }
};

struct Initializer {
  enum class Kind { kConstant, kNormal, kUniform, kLogOfUniform };
  Kind kind = Kind::kConstant;
  /// The constant, the deviation or the bound.
  float size = 0;
};

enum class Role { kTrained, kFrozen, kAdapter };

/// How a linear layer or the head reads a matrix.
struct ProductUse {
  /// It is stored [inputs, outputs], not [outputs, inputs].
  bool inputs_in_rows = false;
  /// What a packed copy would hold, where one pays.
  std::optional<Precision> packing{};
  /// Whether that copy takes the place of the value.
  bool packed_alone = false;
  /// If set, it is only ever held as such codes.
  std::optional<Coding> coding{};
  /// Whether its forward product, and its input gradient, are in 8 bits. Unless it is quantized, each is then worth a
  /// copy as bands.
  bool int8_forward = false;
  bool int8_backward = false;
  /// Whether it is only ever held as those.
  bool banded_alone = false;

  /// Whether the numbers that it was loaded with are gone.
  bool is_lossy() const { return (coding && !keeps_stored_codes()) || banded_alone; }
  /// Whether its codes are the checkpoint's own.
  bool keeps_stored_codes() const { return coding && is_stored(*coding); }
};

/// Named tensors stored one after another, so that one product serves them all.
/// It has no memory until `allocate`, so a rank can describe the whole model and hold only its slice.
struct Parameter {
  /// The tensors are all vectors, or all matrices of one width. A frozen matrix is stored as `frozen_dtype`.
  Parameter(std::vector<NamedTensor> tensors, Initializer initializer, Role role, Dtype frozen_dtype);

  std::vector<NamedTensor> tensors;
  Initializer initializer;
  Role role;
  TensorShape shape;

  /// Empty once `pack` has replaced it. `read_rows` serves either way.
  Tensor value;
  /// Empty if frozen.
  Tensor gradient;

  ProductUse use;
  PackedWeight packed;
  BandedWeight forward_bands;
  BandedWeight backward_bands;
  /// For an input gradient in 8 bits, as band.h describes it: a number for each output. Some models' queries and keys
  /// differ so much in size that, without it, their gradient would be mostly noise.
  Tensor balance;
  /// For DoRA, once it has been used: the sum of the squares of each output's weights.
  Tensor squares;
  /// If its use is lossy: makes the value as it was, in the workspace's pool.
  std::function<Tensor(const Workspace&)> original;
  std::uint64_t original_hash = 0;
  /// These link a frozen table and the rows that LoRA trains in place of some of its own.
  const Parameter* trained_rows = nullptr;
  const Parameter* rows_of_table = nullptr;

  bool trainable() const { return role != Role::kFrozen; }
  bool is_matrix() const { return tensors.front().shape.size() > 1; }

  /// Of the weights, without any packed copy.
  size_t held_bytes() const;

  /// Takes zeroed memory from the workspace's pool.
  void allocate(const Workspace& workspace);
  void release();
  /// Each element depends only on `key`, its tensor's name and its index.
  void randomize(const Threads& threads, RandomKey key);

  /// [inputs, outputs]
  RightFactor factor() const;
  /// Makes the copies that `use` asks for, in `pool`. They change no result.
  void pack(const Workspace& scratch, BufferPool* pool);
  /// For a lossy use, in place of `allocate`: keeps the codes of `original`, and adds it to `hasher` as
  /// `add_to_hash` would. Only quantizing changes a weight's hash.
  void keep_codes(const Workspace& workspace, Hasher& hasher);
  /// The same if it keeps its checkpoint's codes, which `fill` sets.
  void keep_stored_codes(const Workspace& workspace, FunctionRef<void(PackedWeight&)> fill);
  /// Unless it is held as bands alone.
  void add_to_hash(Hasher& hasher) const;
  /// Must follow any change to the value of a parameter that is packed, or has a balance.
  void repack(const Threads& threads);
  /// What `pack` adds to the memory held, and what it takes as scratch.
  size_t packed_bytes() const;
  size_t packing_scratch_bytes() const { return use.packed_alone ? shape.bytes() : 0; }

  /// Unless its use is lossy: those rows of the value, in its type, where they lie, or unpacked into `scratch`.
  AnyMatrix read_rows(Range rows, Tensor& scratch, BufferPool* pool) const;
  /// y[i] = row indices[i] of a table of [outputs, inputs].
  void gather(const Workspace& workspace, std::span<const Token> indices, Matrix y) const;

 private:
  size_t bands_bytes() const;
  void allocate_bands(BufferPool* pool);
  void allocate_balance(BufferPool* pool);
};

/// The bytes of `named` within `storage`, which is a parameter's value or gradient.
template <typename Storage>
auto bytes_of(Storage& storage, const NamedTensor& named) {
  const size_t size = size_of(storage.shape().dtype);
  return storage.bytes().subspan(named.elements.begin * size, named.elements.size() * size);
}

}  // namespace stagecoach
