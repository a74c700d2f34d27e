#pragma once

#include "kernels/rows.h"
#include "tensor/workspace.h"

namespace stagecoach {

/// One sequence's latest rows, such as an attention's keys and values, while generating.
class KeyValueCache {
 public:
  /// Returns the last `most_earlier` of the rows so far, and then `rows`. Those before them are forgotten.
  ConstMatrix append(const Workspace& workspace, ConstMatrix rows, size_t most_earlier) {
    constexpr size_t kLeastRoom = 32;
    held_.begin = held_.end - std::min(held_.size(), most_earlier);
    if (held_.end + rows.rows > buffer_.rows()) {
      const size_t needed = held_.size() + rows.rows;
      Tensor larger = workspace.floats(needed + std::max(kLeastRoom, std::min(needed, most_earlier) / 4), rows.cols);
      if (held_.size() > 0) {
        copy_to(workspace.threads, buffer_.matrix().slice_rows(held_), larger.matrix().slice_rows({0, held_.size()}));
      }
      buffer_ = std::move(larger);
      held_ = {0, held_.size()};
    }
    copy_to(workspace.threads, rows, buffer_.matrix().slice_rows({held_.end, held_.end + rows.rows}));
    held_.end += rows.rows;
    return buffer_.matrix().slice_rows(held_);
  }

  size_t memory_bytes() const { return buffer_.memory_bytes(); }

 private:
  Tensor buffer_;
  Range held_;
};

}  // namespace stagecoach
