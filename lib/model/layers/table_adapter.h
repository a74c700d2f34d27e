#pragma once

#include "model/layers/layer.h"

namespace stagecoach {

/// LoRA on the embedding: a token's row gains scale * b a[:, token]. Unless that module is adapted, it does nothing.
class TableAdapter {
 public:
  TableAdapter() = default;
  TableAdapter(Layer& owner, Parameter& table);

  /// Row i is for ids[i].
  void add_update(const Workspace& workspace, std::span<const Token> ids, Matrix rows) const;
  /// The padding token's column gets no gradient.
  void add_gradients(const Workspace& workspace, std::span<const Token> ids, std::optional<Token> padding,
                     ConstMatrix grad_rows);
  size_t scratch_bytes(const Workload& workload) const;

 private:
  /// [ids, rank]: scale * a[:, id]
  Tensor narrow_for(const Workspace& workspace, std::span<const Token> ids) const;

  Parameter* a_ = nullptr;
  Parameter* b_ = nullptr;
  float scale_ = 0;
};

}  // namespace stagecoach
