#pragma once

#include <utility>

#include "kernels/rows.h"
#include "model/layers/layer.h"

namespace stagecoach {

/// What a sublayer keeps of a prefix microbatch, or of a piece before the last. The spans that continue it read
/// `values`, and add to `gradient`.
struct PrefixRows {
  Tensor values;
  Tensor gradient;

  /// `owner` tells one use in a layer from another.
  static PrefixRows& of(const LayerContext& context, size_t microbatch, const void* owner) {
    return context.step->continued[microbatch].get<PrefixRows>(owner);
  }

  /// In a forward: keeps `make()`, if the microbatch is continued. A recomputation leaves what is there.
  static void keep(const LayerContext& context, const void* owner, FunctionRef<Tensor()> make) {
    if (!context.is_continued()) return;
    PrefixRows& own = of(context, context.sequences.microbatch, owner);
    if (!own.values.empty()) return;
    own.values = make();
    if (!context.step->training) return;
    own.gradient = Tensor(own.values.shape(), context.workspace().pool);
    fill_zero(context.threads(), own.gradient.bytes());
  }

  /// In a backward: gives up the microbatch's own, which are empty unless it is continued.
  static PrefixRows take(const LayerContext& context, const void* owner) {
    return context.is_continued() ? std::exchange(of(context, context.sequences.microbatch, owner), {}) : PrefixRows();
  }

  size_t memory_bytes() const { return bytes_in(values, gradient); }
};

}  // namespace stagecoach
