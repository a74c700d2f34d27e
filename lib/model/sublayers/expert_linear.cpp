#include "model/sublayers/expert_linear.h"

#include <algorithm>
#include <cmath>

#include "kernels/rows.h"
#include "model/layers/adapter.h"

namespace stagecoach {

ExpertLinear::ExpertLinear(Layer& owner, Parts parts, const std::string& module, std::string_view tensor)
    : engines_(owner.engines()),
      weights_(std::move(parts.weights)),
      biases_(parts.biases),
      inputs_(weights_.front()->factor().plain.rows()),
      outputs_(weights_.front()->factor().plain.cols()) {
  if (owner.options().lora) add_adapter(owner, module, tensor);
}

void ExpertLinear::add_adapter(Layer& owner, const std::string& module, std::string_view tensor) {
  const LoraSettings& lora = owner.options().lora.value();
  const auto size_of_tensor = [&](std::string_view name) {
    return lora.size_for_experts(owner.spec().bare_name(module + "." + std::string(name)));
  };
  size_ = size_of_tensor(tensor).value_or(LoraSize());
  if (size_.rank == 0) return;
  // `peft` wraps the experts' module once for each tensor that it adapts, the first innermost.
  const std::string wrapper =
      module + std::string(tensor != kExpertsDown && size_of_tensor(kExpertsDown) ? kBaseLayer : "");
  const auto add = [&](bool as_peft_a, size_t side, Initializer initializer) {
    NamedTensor named{peft_name(wrapper, as_peft_a ? kLoraA : kLoraB), {weights_.size() * size_.rank, side}};
    if (!as_peft_a) named.reversed_experts = weights_.size();
    return &owner.parameters().emplace_back(std::vector{std::move(named)}, initializer, Role::kAdapter, Dtype::kF32);
  };
  const bool swapped = lora.layout.swaps_expert_sides;
  a_ = add(!swapped, inputs_, {Initializer::Kind::kUniform, 1 / std::sqrt(static_cast<float>(inputs_))});
  b_ = add(swapped, outputs_, {});
  for (size_t expert = 0; expert < weights_.size(); ++expert) {
    const bool by_input = weights_[expert]->use.inputs_in_rows;
    for (size_t output = 0; NamedTensor & named : weights_[expert]->tensors) {
      const Range outputs{output, output + named.shape[by_input ? 1 : 0]};
      named.update = {.a = a_,
                      .a_rows = ranks_of(expert),
                      .b = b_,
                      .b_rows = ranks_of(expert),
                      .scale = size_.scale(),
                      .transposed = by_input,
                      .b_cols = outputs};
      output = outputs.end;
    }
  }
}

void ExpertLinear::for_busy_experts(const Workspace& workspace, Engine engine, const Choices& choices,
                                    FunctionRef<WholeProduct(size_t, Range)> product) {
  products_.clear();
  for (size_t expert = 0; expert < weights_.size(); ++expert) {
    if (choices.rows_of(expert).size() > 0) products_.push_back(product(expert, choices.rows_of(expert)));
  }
  multiply_each(workspace, engine, products_);
}

Tensor ExpertLinear::narrowed(const Workspace& workspace, ConstMatrix wide, const Parameter& factor,
                              const Choices& choices) {
  Tensor narrow = workspace.floats(wide.rows, size_.rank);
  for_busy_experts(workspace, engines_.small, choices, [&](size_t expert, Range rows) -> WholeProduct {
    return {as_is(wide.slice_rows(rows)),
            transposed(factor.value.matrix().slice_rows(ranks_of(expert))),
            narrow.matrix().slice_rows(rows),
            {.scale = size_.scale()}};
  });
  return narrow;
}

void ExpertLinear::start_with_update(const Workspace& workspace, ConstMatrix x, const Parameter& first,
                                     const Parameter& second, Matrix y, const Choices& choices) {
  const Tensor narrow = narrowed(workspace, x, first, choices);
  for_busy_experts(workspace, engines_.small, choices, [&](size_t expert, Range rows) -> WholeProduct {
    return {as_is(narrow.matrix().slice_rows(rows)), as_is(second.value.matrix().slice_rows(ranks_of(expert))),
            y.slice_rows(rows)};
  });
}

Tensor ExpertLinear::forward(const Workspace& workspace, ConstMatrix x, const Choices& choices) {
  Tensor y = workspace.floats(x.rows, outputs_);
  if (a_) start_with_update(workspace, x, *a_, *b_, y.matrix(), choices);
  for_busy_experts(workspace, engines_.linear(), choices, [&](size_t expert, Range rows) -> WholeProduct {
    const Matrix own = y.matrix().slice_rows(rows);
    return {as_is(x.slice_rows(rows)),
            weights_[expert]->factor(),
            own,
            {a_ ? own : Matrix{}, biases_ ? std::span(biases().row(expert), outputs_) : std::span<const float>()}};
  });
  return y;
}

Tensor ExpertLinear::backward_input(const Workspace& workspace, ConstMatrix grad_y, const Choices& choices) {
  Tensor grad_x = workspace.floats(grad_y.rows, inputs_);
  if (a_) start_with_update(workspace, grad_y, *b_, *a_, grad_x.matrix(), choices);
  for_busy_experts(workspace, engines_.linear(), choices, [&](size_t expert, Range rows) -> WholeProduct {
    const Matrix own = grad_x.matrix().slice_rows(rows);
    return {as_is(grad_y.slice_rows(rows)), weights_[expert]->factor().flipped(), own, {a_ ? own : Matrix{}}};
  });
  return grad_x;
}

void ExpertLinear::backward_weight(const Workspace& workspace, ConstMatrix x, ConstMatrix grad_y,
                                   const Choices& choices) {
  const auto add_outer = [&](Engine engine, ConstMatrix left, ConstMatrix right, FunctionRef<Matrix(size_t)> sums_of) {
    for_busy_experts(workspace, engine, choices, [&](size_t expert, Range rows) -> WholeProduct {
      const Matrix sums = sums_of(expert);
      return {transposed(left.slice_rows(rows)), as_is(right.slice_rows(rows)), sums, {sums}};
    });
  };
  if (a_) {
    add_outer(engines_.small, narrowed(workspace, x, *a_, choices).matrix(), grad_y,
              [&](size_t expert) { return b_->gradient.matrix().slice_rows(ranks_of(expert)); });
    return add_outer(engines_.small, narrowed(workspace, grad_y, *b_, choices).matrix(), x,
                     [&](size_t expert) { return a_->gradient.matrix().slice_rows(ranks_of(expert)); });
  }
  const bool by_input = weights_.front()->use.inputs_in_rows;
  add_outer(engines_.linear(), by_input ? x : grad_y, by_input ? grad_y : x,
            [&](size_t expert) { return weights_[expert]->gradient.matrix(); });
  if (!biases_) return;
  workspace.threads.for_each(weights_.size(), [&](size_t expert, size_t /*thread*/) {
    add_column_sums(Threads(), grad_y.slice_rows(choices.rows_of(expert)),
                    biases_->gradient.floats().subspan(expert * outputs_, outputs_));
  });
}

LayerCost ExpertLinear::cost(size_t slots) const {
  const size_t busy = std::min(slots, weights_.size());
  const size_t rows = ceil_div(slots, busy);
  const bool frozen = !weights_.front()->trainable();
  const double products = static_cast<double>(busy) * (product_operations(rows, inputs_, outputs_, engines_.linear()) +
                                                       banding_operations(*weights_.front()));
  const double adapter =
      a_ ? static_cast<double>(busy) * product_operations(rows, inputs_ + outputs_, size_.rank, engines_.small) : 0;
  const size_t multiplied = (frozen ? 2 : 3) * inputs_ * outputs_ + 3 * size_.rank * (inputs_ + outputs_);
  return {.forward = products + adapter,
          .input = products + adapter,
          .weight = frozen ? 2 * adapter : products,
          .useful_flops = 2 * static_cast<double>(slots) * static_cast<double>(multiplied)};
}

size_t ExpertLinear::scratch_bytes(const Workload& workload, size_t slots) const {
  const auto each = [&](Engine engine, size_t rows, size_t depth) {
    return each_scratch_bytes(engine, weights_.size(), rows, depth, workload.threads);
  };
  const size_t side = std::max({inputs_, outputs_, size_.rank});
  const size_t own = std::max(each(engines_.linear(), workload.tokens, side),
                              weights_.front()->trainable() ? each(engines_.linear(), side, workload.tokens) : 0);
  if (!a_) return own;
  return std::max(own, float_bytes(slots, size_.rank) + std::max(each(engines_.small, workload.tokens, side),
                                                                 each(engines_.small, size_.rank, workload.tokens)));
}

}  // namespace stagecoach
