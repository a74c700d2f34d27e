#pragma once

#include "model/layers/layer.h"

namespace stagecoach {

/// What the names of an adapter's tensors start with, and what `peft` adds to a module's for each of them.
inline constexpr std::string_view kPeftPrefix = "base_model.model.";
inline constexpr std::string_view kLoraA = ".lora_A.weight";
inline constexpr std::string_view kLoraB = ".lora_B.weight";
inline constexpr std::string_view kTableLoraA = ".lora_embedding_A";
inline constexpr std::string_view kTableLoraB = ".lora_embedding_B";
inline constexpr std::string_view kDoraLengths = ".lora_magnitude_vector";
/// What it calls the module inside one of its wrappers.
inline constexpr std::string_view kBaseLayer = ".base_layer";

inline std::string peft_name(std::string_view module, std::string_view part) {
  return std::string(kPeftPrefix).append(module).append(part);
}

/// LoRA's narrow values between its two matrices, [tokens, the adapted modules' ranks], and their gradient.
struct AdapterTape {
  Tensor narrow;
  Tensor grad_narrow;

  size_t memory_bytes() const { return bytes_in(narrow, grad_narrow); }
};

/// LoRA on some modules of one linear: y += scale * (x a^T) b^T. Their `a`s are multiplied as one.
class Adapter {
 public:
  struct Module {
    std::string name;
    /// Its tensor in the linear's weight.
    size_t tensor;
    /// Its columns of y, and its rows of `a`.
    Range outputs;
    Range narrow;
    float scale;
    /// Neighbours of one rank share a parameter.
    Parameter* b = nullptr;
    Range b_rows{};

    ConstMatrix b_matrix() const { return b->value.matrix().slice_rows(b_rows); }
  };

  /// `weights` are the linear's, which together have a named tensor for each of the modules.
  Adapter(Layer& owner, const std::string& prefix, const LinearSpec& linear, size_t inputs,
          const std::vector<Parameter*>& weights);

  void record(const Workspace& workspace, AnyMatrix x, AdapterTape& tape) const;
  /// After `record`: y = residual + the update. The weight's product is added to that, and not the reverse, since a
  /// small update would vanish in a sum that was already rounded.
  void start_output(const Workspace& workspace, const AdapterTape& tape, AnyMatrix residual, AnyOutput y) const;
  void start_input_gradient(const Workspace& workspace, AnyMatrix grad_y, AdapterTape& tape, AnyOutput grad_x) const;
  void backward_weight(const Workspace& workspace, AnyMatrix x, AnyMatrix grad_y, const AdapterTape& tape);

  /// The columns of the tape: 0 if no module is adapted.
  size_t width() const { return modules_.empty() ? 0 : modules_.back().narrow.end; }
  size_t elements() const;
  std::span<const Module> modules() const { return modules_; }
  /// [width, inputs]
  ConstMatrix a_matrix() const { return a_->value.matrix(); }
  /// For each of F, I and W.
  double operations(size_t tokens) const;
  /// The most that any of its products takes, in a linear layer of these sizes.
  size_t scratch_bytes(const Workload& workload, size_t inputs, size_t outputs) const;

 private:
  void add_b(Layer& owner, std::span<Module> run);

  Engine engine_;
  std::vector<Module> modules_;
  Parameter* a_ = nullptr;
};

}  // namespace stagecoach
