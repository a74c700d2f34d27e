#pragma once

#include "model/sequence_head_spec.h"
#include "tensor/matrix.h"

namespace stagecoach {

/// The rows of one sequence, of which those from `first` on are pooled. There may be none.
struct PooledRows {
  ConstMatrix rows;
  size_t first = 0;
};

/// pooled: [1, width]
void pool(Pooling pooling, PooledRows sequence, Matrix pooled);
/// Adds to `grad_rows`, which has the shape of the sequence's rows.
void add_pooling_gradient(Pooling pooling, PooledRows sequence, ConstMatrix grad_pooled, Matrix grad_rows);

}  // namespace stagecoach
