#include <algorithm>
#include <array>
#include <optional>

#include "kernels/clamped_swiglu.h"
#include "model/layers/norm.h"
#include "model/sublayers/expert_linear.h"
#include "model/sublayers/sublayer.h"

namespace stagecoach {
namespace {

/// The expansion's and the projection's, in the order in which they are saved.
std::array<ExpertLinear::Parts, 2> add_experts(Layer& owner, const std::string& prefix, const MixtureSpec& spec) {
  const ModelSpec& model = owner.spec();
  const std::array modules{spec.expand, std::vector{spec.project}};
  const std::array inputs{model.width, spec.width};
  const std::array outputs{2 * spec.width / spec.expand.size(), model.width};
  const std::array deviations{model.initial_deviation, model.initial_project_deviation};
  const auto name_of = [&](size_t expert, const std::string& module) {
    return prefix + "experts." + std::to_string(expert) + "." + module;
  };
  std::array<ExpertLinear::Parts, 2> parts;
  for (size_t turn = 0; turn < 2 * spec.experts; ++turn) {
    const size_t side = model.fuses_experts ? turn / spec.experts : turn % 2;
    std::vector<size_t> shape{outputs[side], inputs[side]};
    if (spec.clamped) std::ranges::reverse(shape);
    std::vector<NamedTensor> tensors;
    for (const std::string& module : modules[side]) {
      tensors.push_back({name_of(parts[side].weights.size(), module) + ".weight", shape});
    }
    parts[side].weights.push_back(&owner.add_weight(std::move(tensors), deviations[side], spec.clamped));
  }
  for (size_t side = 0; side < 2 && spec.clamped; ++side) {
    std::vector<NamedTensor> tensors;
    for (size_t expert = 0; expert < spec.experts; ++expert) {
      tensors.push_back({name_of(expert, modules[side].front()) + ".bias", {outputs[side]}});
    }
    parts[side].biases = &owner.add_parameter(std::move(tensors), {});
  }
  return parts;
}

/// Each token's weighted sum of the gated MLPs that a router chooses for it.
class Mixture final : public Sublayer {
 public:
  Mixture(const SublayerPlace& place, const MixtureSpec& spec)
      : owner_(place.owner),
        spec_(spec),
        width_(owner_.spec().width),
        activation_(place.block.activation),
        router_(owner_, place.prefix + spec.prefix, spec.router, spec.experts),
        linears_(linears_of(place, spec)) {
    if (spec.norm.empty()) return;
    norms_.push_back(Norm::with_gain(owner_, place.prefix + spec.prefix + spec.router.gain, width_));
    norms_.emplace_back(owner_, place.prefix + spec.prefix + spec.norm, width_);
  }

  Tensor forward(Tensor x, ConstMatrix residual, LayerState& saved, const LayerContext& context) override {
    const Workspace& workspace = context.workspace();
    record(std::move(x), saved, context);
    const auto& own = saved.get<Saved>(this);
    const Tensor results = project().forward(workspace, activated(own, workspace).matrix(), own.choices);
    Tensor y = workspace.floats(own.choices.rows.rows(), width_);
    collect_rows(workspace.threads, results.matrix(), own.choices.rows.tokens(), own.choices.weights(), residual,
                 y.matrix());
    return y;
  }

  void record(Tensor x, LayerState& saved, const LayerContext& context) override {
    const Workspace& workspace = context.workspace();
    auto& own = saved.get<Saved>(this);
    Tensor normed;
    own.choices = router_.choose(input_of(kRouter, x.matrix(), normed, own, workspace), context);
    const Tensor sorted = spread(input_of(kExperts, x.matrix(), normed, own, workspace), {}, own, workspace);
    own.expanded = expand().forward(workspace, sorted.matrix(), own.choices);
    if (!norms_.empty()) own.input = std::move(x);
  }

  Tensor backward_input(ConstMatrix grad_y, LayerState& saved, const LayerContext& context) override {
    const Workspace& workspace = context.workspace();
    const Threads& threads = workspace.threads;
    auto& own = saved.get<Saved>(this);
    const std::span<const Token> rows = own.choices.rows.tokens();
    own.mixed = project().backward_input(workspace, spread(grad_y, {}, own, workspace).matrix(), own.choices);
    Tensor grad_weights = workspace.floats(grad_y.rows, spec_.router.routing.chosen);
    unweigh_rows(threads, activated(own, workspace).matrix(), rows, own.choices.weights(), own.mixed.matrix(),
                 grad_weights.floats());
    if (spec_.clamped) add_through_biases(grad_y, own.choices, grad_weights.matrix(), workspace);
    spec_.clamped ? clamped_swiglu_backward(threads, own.expanded.matrix(), own.mixed.matrix())
                  : activation_backward(threads, activation_, own.expanded.matrix(), own.mixed.matrix());

    Tensor grad_x = router_.backward_input(own.choices, grad_weights.floats(), context);
    const Tensor grads = expand().backward_input(workspace, own.expanded.matrix(), own.choices);
    if (norms_.empty()) {
      collect_rows(threads, grads.matrix(), rows, {}, grad_x.matrix(), grad_x.matrix());
      return grad_x;
    }
    const Tensor x = std::move(own.input);
    Tensor sum = workspace.floats(grad_y.rows, width_);
    collect_rows(threads, grads.matrix(), rows, {}, {}, sum.matrix());
    norms_[kRouter].backward(threads, x.matrix(), own.statistics.matrix(), {}, grad_x.matrix());
    norms_[kExperts].backward(threads, x.matrix(), own.statistics.matrix(), grad_x.matrix(), sum.matrix());
    return sum;
  }

  void backward_weight(ConstMatrix x, ConstMatrix grad_y, LayerState& saved, const LayerContext& context) override {
    const Workspace& workspace = context.workspace();
    auto& own = saved.get<Saved>(this);
    Tensor normed;
    if (!owner_.frozen()) router_.backward_weight(input_of(kRouter, x, normed, own, workspace), own.choices, workspace);
    if (project().trains()) {
      project().backward_weight(workspace, own.mixed.matrix(),
                                spread(grad_y, own.choices.weights(), own, workspace).matrix(), own.choices);
    }
    if (!expand().trains()) return;
    const Tensor sorted = spread(input_of(kExperts, x, normed, own, workspace), {}, own, workspace);
    expand().backward_weight(workspace, sorted.matrix(), own.expanded.matrix(), own.choices);
  }

  LayerCost cost(const Workload& workload) const override {
    const size_t tokens = workload.tokens;
    const size_t slots = tokens * spec_.router.routing.chosen;
    const LayerCost first = linears_[0].cost(slots);
    const LayerCost second = linears_[1].cost(slots);
    const double routing = product_operations(tokens, width_, spec_.experts);
    const double passes = kPassOperations * static_cast<double>(slots * (2 * width_ + 3 * spec_.width + spec_.experts));
    const double forward = first.forward + second.forward + routing + passes;
    const double weight = first.weight + second.weight;

    const size_t stream = float_bytes(tokens, width_);
    const size_t sorted = float_bytes(slots, width_);
    const size_t mixed = float_bytes(slots, spec_.width);
    // With norms, it keeps its input until I, and holds a normed copy at times.
    const size_t input = norms_.empty() ? 0 : stream;
    const size_t kept = router_.kept_bytes(tokens) + 2 * mixed + float_bytes(tokens, norms_.size());
    const size_t by_span = float_bytes(workload.tree.spans, spec_.experts);
    const size_t panels =
        std::max(linears_[0].scratch_bytes(workload, slots), linears_[1].scratch_bytes(workload, slots));
    return {.forward = forward,
            .input = first.input + second.input + routing + 1.5 * passes,
            .weight = weight + (weight > 0 ? passes : 0) + (owner_.frozen() ? 0 : routing),
            .recompute = forward * 2 / 3,
            .useful_flops = first.useful_flops + second.useful_flops +
                            (owner_.frozen() ? 4 : 6) * static_cast<double>(tokens * spec_.experts * width_),
            .kept_bytes = kept + input,
            .deferred_bytes = kept + mixed,
            .forward_bytes = kept + input + sorted + std::max(stream, mixed) + panels,
            .backward_bytes = kept + 2 * input + mixed + float_bytes(1, slots + spec_.experts) + 2 * by_span +
                              std::max(mixed, sorted + stream + panels),
            .shared_bytes = by_span};
  }

 private:
  /// Who reads a norm's result.
  static constexpr size_t kRouter = 0;
  static constexpr size_t kExperts = 1;

  struct Saved {
    Choices choices;
    /// From I on, its gradient.
    Tensor expanded;
    /// From I on: the activation's result.
    Tensor mixed;
    /// Only for its norms, which have the same statistics.
    Tensor input;
    Tensor statistics;

    size_t memory_bytes() const { return bytes_in(choices, expanded, mixed, input, statistics); }
  };

  static std::array<ExpertLinear, 2> linears_of(const SublayerPlace& place, const MixtureSpec& spec) {
    std::array<ExpertLinear::Parts, 2> parts = add_experts(place.owner, place.prefix + spec.prefix, spec);
    const std::string module = place.prefix + place.owner.spec().experts_module;
    return {ExpertLinear(place.owner, std::move(parts[0]), module, kExpertsGateUp),
            ExpertLinear(place.owner, std::move(parts[1]), module, kExpertsDown)};
  }
  ExpertLinear& expand() { return linears_[0]; }
  ExpertLinear& project() { return linears_[1]; }

  /// x, or its norm for that reader, in `normed`.
  ConstMatrix input_of(size_t reader, ConstMatrix x, Tensor& normed, Saved& own, const Workspace& workspace) const {
    if (norms_.empty()) return x;
    if (normed.empty()) normed = workspace.floats(x.rows, x.cols);
    if (own.statistics.empty()) own.statistics = workspace.floats(x.rows, kNormStatistics);
    norms_[reader].forward(workspace.threads, x, own.statistics.matrix(), normed.matrix());
    return normed.matrix();
  }

  Tensor spread(ConstMatrix x, std::span<const float> weights, const Saved& own, const Workspace& workspace) const {
    Tensor sorted = workspace.floats(own.choices.rows.shape().elements(), width_);
    spread_rows(workspace.threads, x, own.choices.rows.tokens(), weights, sorted.matrix());
    return sorted;
  }

  Tensor activated(const Saved& own, const Workspace& workspace) const {
    Tensor mixed = workspace.floats(own.expanded.rows(), spec_.width);
    spec_.clamped ? clamped_swiglu_forward(workspace.threads, own.expanded.matrix(), mixed.matrix())
                  : activation_forward(workspace.threads, activation_, own.expanded.matrix(), mixed.matrix());
    return mixed;
  }

  /// A slot's weight multiplies its expert's last bias too.
  void add_through_biases(ConstMatrix grad_y, const Choices& choices, Matrix grad_weights, const Workspace& workspace) {
    Tensor by_expert = workspace.floats(grad_y.rows, spec_.experts);
    multiply(workspace, Engine::kFloats, as_is(grad_y), transposed(project().biases()), by_expert.matrix());
    for (size_t token = 0; token < grad_weights.rows; ++token) {
      for (size_t slot = 0; slot < grad_weights.cols; ++slot) {
        const Token expert = choices.experts.tokens()[token * grad_weights.cols + slot];
        grad_weights.row(token)[slot] += by_expert.matrix().row(token)[expert];
      }
    }
  }

  Layer& owner_;
  MixtureSpec spec_;
  size_t width_;
  Activation activation_;
  Router router_;
  std::array<ExpertLinear, 2> linears_;
  std::vector<Norm> norms_;
};

}  // namespace

std::unique_ptr<Sublayer> make_mixture(const SublayerPlace& place, const MixtureSpec& spec) {
  return std::make_unique<Mixture>(place, spec);
}

}  // namespace stagecoach
