#include "model/layers/dora.h"

#include <cmath>

#include "kernels/convert.h"
#include "kernels/rows.h"

namespace stagecoach {
namespace {

/// The weight may be packed or quantized, so it is read by products with so many rows of the identity.
constexpr size_t kIdentityRows = 64;

}  // namespace

Dora::Dora(Layer& owner, const Adapter& adapter, Parameter& weight)
    : adapter_(adapter),
      weight_(weight),
      engine_(owner.engines().linear()),
      inputs_(weight.factor().plain.rows()),
      outputs_(weight.factor().plain.cols()) {
  std::vector<NamedTensor> tensors;
  for (const Adapter::Module& module : adapter.modules()) {
    tensors.push_back({peft_name(module.name, kDoraLengths), {module.outputs.size()}});
  }
  lengths_ = &owner.parameters().emplace_back(std::move(tensors), Initializer{}, Role::kAdapter, Dtype::kF32);
  for (size_t index = 0; const Adapter::Module& module : adapter.modules()) {
    if (std::optional<LowRankUpdate>& update = weight.tensors[module.tensor].update) {
      update->lengths = lengths_;
      update->lengths_at = lengths_->tensors[index++].elements;
    }
  }
}

void Dora::for_each_output(const Threads& threads,
                           FunctionRef<void(const Adapter::Module&, size_t, size_t)> visit) const {
  for (size_t first = 0; const Adapter::Module& module : adapter_.modules()) {
    threads.for_ranges(module.outputs.size(), kPanelCols, [&](Range some) {
      for (size_t own = some.begin; own < some.end; ++own) visit(module, module.outputs.begin + own, first + own);
    });
    first += module.outputs.size();
  }
}

void Dora::find_squares(const Workspace& workspace) const {
  std::vector<double> sums(outputs_);
  for (size_t first = 0; first < inputs_; first += kIdentityRows) {
    Tensor identity = workspace.floats(std::min(kIdentityRows, inputs_ - first), inputs_);
    Tensor rows = workspace.floats(identity.rows(), outputs_);
    fill_zero(workspace.threads, identity.bytes());
    for (size_t row = 0; row < identity.rows(); ++row) identity.matrix().row(row)[first + row] = 1;
    multiply(workspace, engine_, as_is(identity.matrix()), weight_.factor(), rows.matrix());
    for (size_t row = 0; row < rows.rows(); ++row) {
      const float* weights = rows.matrix().row(row);
      for (size_t col = 0; col < outputs_; ++col) sums[col] += double{weights[col]} * weights[col];
    }
  }
  weight_.squares = Tensor({1, outputs_});
  std::ranges::transform(sums, weight_.squares.floats().begin(), [](double sum) { return static_cast<float>(sum); });
}

// |w + s b a|^2 = |w|^2 + 2 s b (a w) + s^2 b (a a^T) b, for an output's weights w and its row b.
Tensor Dora::norms(const Workspace& workspace) const {
  if (weight_.squares.empty()) find_squares(workspace);
  const ConstMatrix a = adapter_.a_matrix();
  Tensor crossed = workspace.floats(a.rows, outputs_);
  Tensor gram = workspace.floats(a.rows, a.rows);
  multiply(workspace, engine_, as_is(a), weight_.factor(), crossed.matrix());
  multiply(workspace, Engine::kFloats, as_is(a), transposed(a), gram.matrix());
  Tensor result = workspace.floats(1, lengths_->shape.cols);
  for_each_output(workspace.threads, [&](const Adapter::Module& module, size_t col, size_t place) {
    const float* b = module.b_matrix().row(col - module.outputs.begin);
    const Range own = module.narrow;
    double square = weight_.squares.floats()[col];
    for (size_t row = 0; row < own.size(); ++row) {
      const float* products = gram.matrix().row(own.begin + row) + own.begin;
      double sum = 2.0 * crossed.matrix().row(own.begin + row)[col];
      for (size_t other = 0; other < own.size(); ++other) sum += double{module.scale} * products[other] * b[other];
      square += module.scale * sum * b[row];
    }
    result.floats()[place] = static_cast<float>(std::sqrt(square));
  });
  return result;
}

Tensor Dora::scaled(const Workspace& workspace, AnyMatrix x) const {
  const Tensor found = norms(workspace);
  Tensor factors = workspace.floats(1, outputs_);
  std::ranges::fill(factors.floats(), 1.0F);
  for_each_output(Threads(), [&](const Adapter::Module&, size_t col, size_t place) {
    factors.floats()[col] = lengths_->value.floats()[place] / found.floats()[place];
  });
  Tensor y = workspace.floats(x.rows, x.cols);
  workspace.threads.for_ranges(x.rows, 4, [&](Range rows) {
    widen(x.slice_rows(rows), y.matrix().slice_rows(rows));
    for (size_t row = rows.begin; row < rows.end; ++row) {
      const std::span values(y.matrix().row(row), outputs_);
      std::ranges::transform(values, factors.floats(), values.begin(), std::multiplies());
    }
  });
  return y;
}

void Dora::backward(const Workspace& workspace, ConstMatrix unscaled, AnyMatrix grad_y) {
  Tensor products = workspace.floats(grad_y.rows, outputs_);
  workspace.threads.for_ranges(grad_y.rows, 4, [&](Range rows) {
    widen(grad_y.slice_rows(rows), products.matrix().slice_rows(rows));
    for (size_t row = rows.begin; row < rows.end; ++row) {
      const std::span values(products.matrix().row(row), outputs_);
      std::ranges::transform(values, std::span(unscaled.row(row), outputs_), values.begin(), std::multiplies());
    }
  });
  Tensor sums = workspace.floats(1, outputs_);
  std::ranges::fill(sums.floats(), 0.0F);
  add_column_sums(workspace.threads, products.matrix(), sums.floats());
  const Tensor found = norms(workspace);
  for_each_output(Threads(), [&](const Adapter::Module&, size_t col, size_t place) {
    lengths_->gradient.floats()[place] += sums.floats()[col] / found.floats()[place];
  });
}

size_t Dora::scratch_bytes(size_t tokens) const {
  const size_t rows = std::max(kIdentityRows, adapter_.width());
  return float_bytes(2 * tokens + 3, outputs_) + float_bytes(rows, outputs_ + std::max(inputs_, rows));
}

}  // namespace stagecoach
