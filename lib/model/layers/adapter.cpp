#include "model/layers/adapter.h"

#include <cmath>
#include <utility>

namespace stagecoach {

Adapter::Adapter(Layer& owner, const std::string& prefix, const LinearSpec& linear, size_t inputs, Parameter& weight)
    : engine_(owner.engines().small) {
  const std::optional<LoraSettings>& lora = owner.options().lora;
  if (!lora) return;
  std::vector<NamedTensor> a_tensors;
  std::vector<NamedTensor> b_tensors;
  size_t output = 0;
  size_t b_row = 0;
  for (size_t index = 0; index < linear.modules.size(); ++index) {
    const auto& [name, outputs] = linear.modules[index];
    if (lora->adapts(prefix + name)) {
      const std::string stem = "base_model.model." + (prefix + name);
      a_tensors.push_back({stem + ".lora_A.weight", {lora->rank, inputs}});
      b_tensors.push_back({stem + ".lora_B.weight", {outputs, lora->rank}});
      modules_.push_back(
          {index, {output, output + outputs}, {b_row, b_row + outputs}, {width(), width() + lora->rank}});
      b_row += outputs;
    }
    output += outputs;
  }
  if (modules_.empty()) return;

  // As `peft` starts them: b is zero, so the model is at first unchanged.
  const Initializer uniform{Initializer::Kind::kUniform, 1 / std::sqrt(static_cast<float>(inputs))};
  a_ = &owner.parameters().emplace_back(std::move(a_tensors), uniform, Role::kAdapter, Dtype::kF32);
  b_ = &owner.parameters().emplace_back(std::move(b_tensors), Initializer{}, Role::kAdapter, Dtype::kF32);
  scale_ = static_cast<float>(ratio(lora->alpha, lora->rank));
  for (const Module& module : modules_) {
    weight.tensors[module.tensor].update =
        LowRankUpdate{a_, module.narrow, b_, module.b_rows, scale_, owner.spec().transposed_weights};
  }
}

void Adapter::record(const Workspace& workspace, AnyMatrix x, AdapterTape& tape) const {
  if (modules_.empty()) return;
  tape.narrow = workspace.floats(x.rows, width());
  multiply(workspace, engine_, as_is(x), transposed(a_->value.matrix()), tape.narrow.matrix(), {.scale = scale_});
}

void Adapter::start_output(const Workspace& workspace, const AdapterTape& tape, AnyMatrix residual, AnyOutput y) const {
  size_t done = 0;
  const auto continue_to = [&](size_t end, Range narrow, ConstMatrix b) {
    const Range cols{std::exchange(done, end), end};
    multiply(workspace, engine_, as_is(tape.narrow.matrix().slice_cols(narrow)), transposed(b), y.slice_cols(cols),
             Epilogue{residual}.slice({0, y.rows}, cols));
  };
  // A module without an adapter has one of rank 0.
  const auto skip_to = [&](size_t end) { continue_to(end, {}, {nullptr, end - done, 0}); };
  for (const Module& module : modules_) {
    skip_to(module.outputs.begin);
    continue_to(module.outputs.end, module.narrow, b_->value.matrix().slice_rows(module.b_rows));
  }
  skip_to(y.cols);
}

void Adapter::start_input_gradient(const Workspace& workspace, AnyMatrix grad_y, AdapterTape& tape,
                                   AnyOutput grad_x) const {
  tape.grad_narrow = workspace.floats(grad_y.rows, width());
  for (const Module& module : modules_) {
    multiply(workspace, engine_, as_is(grad_y.slice_cols(module.outputs)),
             as_is(b_->value.matrix().slice_rows(module.b_rows)), tape.grad_narrow.matrix().slice_cols(module.narrow),
             {.scale = scale_});
  }
  multiply(workspace, engine_, as_is(tape.grad_narrow.matrix()), as_is(a_->value.matrix()), grad_x);
}

void Adapter::backward_weight(const Workspace& workspace, AnyMatrix x, AnyMatrix grad_y, const AdapterTape& tape) {
  if (modules_.empty()) return;
  for (const Module& module : modules_) {
    add_outer_products(workspace, engine_, grad_y.slice_cols(module.outputs),
                       tape.narrow.matrix().slice_cols(module.narrow), b_->gradient.matrix().slice_rows(module.b_rows));
  }
  add_outer_products(workspace, engine_, tape.grad_narrow.matrix(), x, a_->gradient.matrix());
}

size_t Adapter::scratch_bytes(const Workload& workload, size_t inputs, size_t outputs) const {
  if (modules_.empty()) return 0;
  return std::max(
      product_scratch_bytes(engine_, workload.tokens, std::max({inputs, outputs, width()}), workload.threads),
      outer_products_scratch_bytes(engine_, workload.tokens, std::max(outputs, width()), inputs, workload.threads));
}

double Adapter::operations(size_t tokens) const {
  if (modules_.empty()) return 0;
  return product_operations(tokens, a_->shape.cols, width(), engine_) +
         product_operations(tokens, b_->shape.rows, b_->shape.cols, engine_);
}

}  // namespace stagecoach
