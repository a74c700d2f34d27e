#include "model/layers/adapter.h"

#include <cmath>
#include <utility>

namespace stagecoach {

Adapter::Adapter(Layer& owner, const std::string& prefix, const LinearSpec& linear, size_t inputs,
                 const std::vector<Parameter*>& weights)
    : engine_(owner.engines().small) {
  std::vector<NamedTensor> a_tensors;
  size_t output = 0;
  for (size_t index = 0; index < linear.modules.size(); ++index) {
    const auto& [name, outputs] = linear.modules[index];
    if (const std::optional<LoraSize> size = owner.lora_size(prefix + name)) {
      a_tensors.push_back({peft_name(prefix + name, kLoraA), {size->rank, inputs}});
      modules_.push_back(
          {prefix + name, index, {output, output + outputs}, {width(), width() + size->rank}, size->scale()});
    }
    output += outputs;
  }
  if (modules_.empty()) return;

  // As `peft` starts them: b is zero, so the model is at first unchanged.
  const Initializer uniform{Initializer::Kind::kUniform, 1 / std::sqrt(static_cast<float>(inputs))};
  a_ = &owner.parameters().emplace_back(std::move(a_tensors), uniform, Role::kAdapter, Dtype::kF32);
  for (auto first = modules_.begin(); first != modules_.end();) {
    const auto differs = [&](const Module& module) { return module.narrow.size() != first->narrow.size(); };
    const auto end = std::find_if(first, modules_.end(), differs);
    add_b(owner, {first, end});
    first = end;
  }
  std::vector<NamedTensor*> tensors;
  for (Parameter* weight : weights) {
    for (NamedTensor& tensor : weight->tensors) tensors.push_back(&tensor);
  }
  for (const Module& module : modules_) {
    tensors[module.tensor]->update =
        LowRankUpdate{a_, module.narrow, module.b, module.b_rows, module.scale, weights.front()->use.inputs_in_rows};
  }
}

void Adapter::add_b(Layer& owner, std::span<Module> run) {
  std::vector<NamedTensor> tensors;
  for (size_t row = 0; Module & module : run) {
    tensors.push_back({peft_name(module.name, kLoraB), {module.outputs.size(), module.narrow.size()}});
    module.b_rows = {row, row + module.outputs.size()};
    row = module.b_rows.end;
  }
  Parameter& b = owner.parameters().emplace_back(std::move(tensors), Initializer{}, Role::kAdapter, Dtype::kF32);
  for (Module& module : run) module.b = &b;
}

size_t Adapter::elements() const {
  size_t count = modules_.empty() ? 0 : a_->shape.elements();
  for (const Module& module : modules_) count += module.outputs.size() * module.narrow.size();
  return count;
}

void Adapter::record(const Workspace& workspace, AnyMatrix x, AdapterTape& tape) const {
  if (modules_.empty()) return;
  tape.narrow = workspace.floats(x.rows, width());
  const auto fill = [&](Range narrow, float scale) {
    multiply(workspace, engine_, as_is(x), transposed(a_matrix().slice_rows(narrow)),
             tape.narrow.matrix().slice_cols(narrow), {.scale = scale});
  };
  const float first_scale = modules_.front().scale;
  if (std::ranges::count(modules_, first_scale, &Module::scale) == std::ssize(modules_)) {
    return fill({0, width()}, first_scale);
  }
  for (const Module& module : modules_) fill(module.narrow, module.scale);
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
    continue_to(module.outputs.end, module.narrow, module.b_matrix());
  }
  skip_to(y.cols);
}

void Adapter::start_input_gradient(const Workspace& workspace, AnyMatrix grad_y, AdapterTape& tape,
                                   AnyOutput grad_x) const {
  tape.grad_narrow = workspace.floats(grad_y.rows, width());
  for (const Module& module : modules_) {
    multiply(workspace, engine_, as_is(grad_y.slice_cols(module.outputs)), as_is(module.b_matrix()),
             tape.grad_narrow.matrix().slice_cols(module.narrow), {.scale = module.scale});
  }
  multiply(workspace, engine_, as_is(tape.grad_narrow.matrix()), as_is(a_->value.matrix()), grad_x);
}

void Adapter::backward_weight(const Workspace& workspace, AnyMatrix x, AnyMatrix grad_y, const AdapterTape& tape) {
  if (modules_.empty()) return;
  for (const Module& module : modules_) {
    add_outer_products(workspace, engine_, grad_y.slice_cols(module.outputs),
                       tape.narrow.matrix().slice_cols(module.narrow),
                       module.b->gradient.matrix().slice_rows(module.b_rows));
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
  const size_t rank = modules_.front().narrow.size();
  return product_operations(tokens, a_->shape.cols, width(), engine_) +
         product_operations(tokens, (elements() - a_->shape.elements()) / rank, rank, engine_);
}

}  // namespace stagecoach
