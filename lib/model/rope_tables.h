#pragma once

#include <map>
#include <vector>

#include "kernels/rope.h"

namespace stagecoach {

/// One table for each set of frequencies that a model's blocks use.
class RopeTables {
 public:
  explicit RopeTables(size_t positions) : positions_(positions) {}

  /// Empty for no frequencies. It lasts as long as this object.
  ConstMatrix table_for(const std::vector<float>& frequencies, float scale) {
    if (frequencies.empty()) return {};
    Tensor& table = tables_[{frequencies, scale}];
    if (table.empty()) table = rope_table(frequencies, positions_, scale);
    return table.matrix();
  }

  size_t memory_bytes() const {
    size_t bytes = 0;
    for (const auto& [frequencies, table] : tables_) bytes += table.memory_bytes();
    return bytes;
  }

 private:
  size_t positions_;
  std::map<std::pair<std::vector<float>, float>, Tensor> tables_;
};

}  // namespace stagecoach
