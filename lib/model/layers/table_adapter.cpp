#include "model/layers/table_adapter.h"

#include "model/layers/adapter.h"

namespace stagecoach {

TableAdapter::TableAdapter(Layer& owner, Parameter& table) {
  const ModelSpec& spec = owner.spec();
  const std::optional<LoraSize> size = owner.lora_size(spec.table_module());
  if (!size) return;
  const auto add = [&](std::string_view part, std::vector<size_t> shape, Initializer initializer) {
    return &owner.parameters().emplace_back(
        std::vector{NamedTensor{peft_name(spec.table_module(), part), std::move(shape)}}, initializer, Role::kAdapter,
        Dtype::kF32);
  };
  // As `peft` starts them: here it is a that is zero.
  a_ = add(kTableLoraA, {size->rank, spec.vocab_size}, {});
  b_ = add(kTableLoraB, {spec.width, size->rank}, {Initializer::Kind::kNormal, 1});
  scale_ = size->scale();
  table.tensors.front().update = LowRankUpdate{a_, {0, size->rank}, b_, {0, spec.width}, scale_, true};
}

Tensor TableAdapter::narrow_for(const Workspace& workspace, std::span<const Token> ids) const {
  const ConstMatrix a = a_->value.matrix();
  Tensor narrow = workspace.floats(ids.size(), a.rows);
  for (size_t row = 0; row < ids.size(); ++row) {
    for (size_t col = 0; col < a.rows; ++col) narrow.matrix().row(row)[col] = scale_ * a.row(col)[ids[row]];
  }
  return narrow;
}

void TableAdapter::add_update(const Workspace& workspace, std::span<const Token> ids, Matrix rows) const {
  if (!a_) return;
  multiply(workspace, Engine::kFloats, as_is(narrow_for(workspace, ids).matrix()), transposed(b_->value.matrix()), rows,
           {.residual = rows});
}

void TableAdapter::add_gradients(const Workspace& workspace, std::span<const Token> ids, std::optional<Token> padding,
                                 ConstMatrix grad_rows) {
  if (!a_) return;
  Tensor narrow = narrow_for(workspace, ids);
  add_outer_products(workspace, Engine::kFloats, grad_rows, narrow.matrix(), b_->gradient.matrix());
  multiply(workspace, Engine::kFloats, as_is(grad_rows), as_is(b_->value.matrix()), narrow.matrix(), {.scale = scale_});
  for (size_t row = 0; row < ids.size(); ++row) {
    for (size_t col = 0; col < narrow.cols() && ids[row] != padding; ++col) {
      a_->gradient.matrix().row(col)[ids[row]] += narrow.matrix().row(row)[col];
    }
  }
}

size_t TableAdapter::scratch_bytes(const Workload& workload) const {
  if (!a_) return 0;
  const auto [width, rank] = std::pair(b_->shape.rows, b_->shape.cols);
  return float_bytes(workload.tokens, rank) +
         std::max(product_scratch_bytes(Engine::kFloats, workload.tokens, std::max(width, rank), workload.threads),
                  outer_products_scratch_bytes(Engine::kFloats, workload.tokens, width, rank, workload.threads));
}

}  // namespace stagecoach
