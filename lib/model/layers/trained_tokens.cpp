#include "model/layers/trained_tokens.h"

#include <utility>

#include "kernels/rows.h"
#include "model/layers/adapter.h"

namespace stagecoach {

void replace_rows(std::span<const Token> tokens, ConstMatrix rows, size_t first_row, Matrix piece) {
  for (size_t own = 0; own < tokens.size(); ++own) {
    const auto row = static_cast<size_t>(tokens[own]);
    if (row >= first_row && row < first_row + piece.rows) {
      std::copy_n(rows.row(own), rows.cols, piece.row(row - first_row));
    }
  }
}

TrainedTokens::TrainedTokens(Layer& owner, Parameter& table) {
  const std::optional<LoraSettings>& lora = owner.options().lora;
  if (!lora || lora->tokens.empty()) return;
  tokens_ = lora->tokens;
  const std::string& weight = table.tensors.front().name;
  const std::string name = peft_name(weight.substr(0, weight.rfind('.')), kTrainedRowsSuffix);
  rows_ = &owner.parameters().emplace_back(std::vector<NamedTensor>{{name, {tokens_.size(), owner.spec().width}}},
                                           Initializer{}, Role::kAdapter, Dtype::kF32);
  rows_->rows_of_table = &table;
  table.trained_rows = rows_;
}

void TrainedTokens::overlay(std::span<const Token> ids, Matrix rows) const {
  for (size_t own = 0; own < tokens_.size(); ++own) {
    for (size_t row = 0; row < ids.size(); ++row) {
      if (ids[row] == tokens_[own]) std::copy_n(rows_->value.matrix().row(own), rows.cols, rows.row(row));
    }
  }
}

void TrainedTokens::add_gradients(std::span<const Token> ids, ConstMatrix gradients) const {
  for (size_t own = 0; own < tokens_.size(); ++own) {
    for (size_t row = 0; row < ids.size(); ++row) {
      if (ids[row] != tokens_[own]) continue;
      add_to(Threads(1), gradients.slice_rows({row, row + 1}), rows_->gradient.matrix().slice_rows({own, own + 1}));
    }
  }
}

void TrainedTokens::score(const Workspace& workspace, ConstMatrix x, Matrix scores) const {
  if (empty()) return;
  Tensor own = workspace.floats(x.rows, tokens_.size());
  multiply(workspace, Engine::kFloats, as_is(x), as_is(rows_->value.matrix()).flipped(), own.matrix());
  for (size_t row = 0; row < x.rows; ++row) {
    for (size_t col = 0; col < tokens_.size(); ++col) scores.row(row)[tokens_[col]] = own.matrix().row(row)[col];
  }
}

Tensor TrainedTokens::take_gradients(const Workspace& workspace, ConstMatrix x, Matrix grad_scores) const {
  if (empty()) return {};
  Tensor taken = workspace.floats(x.rows, tokens_.size());
  for (size_t row = 0; row < x.rows; ++row) {
    for (size_t col = 0; col < tokens_.size(); ++col) {
      taken.matrix().row(row)[col] = std::exchange(grad_scores.row(row)[tokens_[col]], 0.0F);
    }
  }
  add_outer_products(workspace, Engine::kFloats, taken.matrix(), x, rows_->gradient.matrix());
  return taken;
}

void TrainedTokens::add_input_gradient(const Threads& threads, const Tensor& taken, Matrix grad_x) const {
  if (!empty()) add_portable_product(threads, taken.matrix(), rows_->value.matrix(), 1, grad_x);
}

size_t TrainedTokens::scratch_bytes(size_t targets, size_t threads) const {
  if (empty()) return 0;
  return float_bytes(targets, tokens_.size()) +
         product_scratch_bytes(Engine::kFloats, targets, rows_->shape.cols, threads);
}

}  // namespace stagecoach
