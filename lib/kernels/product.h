#pragma once

#include "kernels/banded_weight.h"
#include "kernels/packed_weight.h"
#include "kernels/panel_product.h"

// Matrix products on all threads. The order of each element's sum depends on the shapes and the engine alone: not on
// the threads, nor on whether a factor was packed.

namespace stagecoach {

/// A right factor: plain numbers and packed copies, of which a product reads whichever suits it.
struct RightFactor {
  RightFactor(Factor plain) : plain(plain) {}
  RightFactor(Factor plain, const PackedWeight& packed) : plain(plain), packed(packed.empty() ? nullptr : &packed) {}

  /// Its `stored` has the right shape, but may have no data.
  Factor plain;
  const PackedWeight* packed = nullptr;
  /// The factor is the transpose of `packed`.
  bool backwards = false;

  /// What a product in 8 bits takes of it, if they are there. The bands must have been made with that balance.
  struct Int8 {
    const BandedWeight* bands = nullptr;
    std::span<const float> balance{};
  };
  Int8 int8{};
  Int8 flipped_int8{};

  RightFactor flipped() const {
    RightFactor other = *this;
    other.plain = plain.flipped();
    other.backwards = !backwards;
    std::swap(other.int8, other.flipped_int8);
    return other;
  }
};

/// c = a b, through `epilogue`. c is F32 or BF16.
void multiply(const Workspace& workspace, Engine engine, Factor a, const RightFactor& b, AnyOutput c,
              const Epilogue& epilogue = {});

/// The arguments of one `multiply`.
struct WholeProduct {
  Factor a;
  RightFactor b;
  AnyOutput c;
  Epilogue epilogue{};
};

/// `multiply` for each, with the same bits. If they are many, each thread takes whole products.
void multiply_each(const Workspace& workspace, Engine engine, std::span<const WholeProduct> products);
/// The most that it takes from the pool, for left factors of up to [rows, depth].
size_t each_scratch_bytes(Engine engine, size_t products, size_t rows, size_t depth, size_t threads);

/// gradient += a^T b, where the rows of both are tokens.
void add_outer_products(const Workspace& workspace, Engine engine, AnyMatrix a, AnyMatrix b, Matrix gradient);

/// The most that `multiply` takes from the pool for a left factor of up to [rows, depth]. Under f32, that factor must
/// not be transposed, and it and c must be F32.
size_t product_scratch_bytes(Engine engine, size_t rows, size_t depth, size_t threads);

/// The same for `add_outer_products`, with a gradient of up to [rows, cols].
size_t outer_products_scratch_bytes(Engine engine, size_t tokens, size_t rows, size_t cols, size_t threads);

}  // namespace stagecoach
