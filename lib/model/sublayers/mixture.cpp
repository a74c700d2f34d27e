#include "kernels/routing.h"
#include "model/sublayers/expert_balance.h"
#include "model/sublayers/sublayer.h"

namespace stagecoach {
namespace {

/// Each token's weighted sum of the gated MLPs that a router chooses for it. The router multiplies in float32 under any
/// precision, since a rounding there changes the choice. LoRA leaves all of it alone, as `peft` does.
class Mixture final : public Sublayer {
 public:
  Mixture(const SublayerPlace& place, const MixtureSpec& spec)
      : owner_(place.owner),
        spec_(spec),
        width_(owner_.spec().width),
        activation_(place.block.activation),
        router_(owner_.add_parameter({{place.prefix + spec.prefix + "gate.weight", {spec.experts, width_}}},
                                     {Initializer::Kind::kNormal, owner_.spec().initial_deviation})) {
    for (size_t expert = 0; expert < spec.experts; ++expert) {
      const std::string stem = place.prefix + spec.prefix + "experts." + std::to_string(expert) + ".";
      expands_.push_back(&owner_.add_weight(
          {{stem + spec.gate + ".weight", {spec.width, width_}}, {stem + spec.up + ".weight", {spec.width, width_}}},
          owner_.spec().initial_deviation, false));
      projects_.push_back(&owner_.add_weight({{stem + spec.down + ".weight", {width_, spec.width}}},
                                             owner_.spec().initial_project_deviation, false));
    }
    owner_.expert_load().tokens.resize(spec.experts);
  }

  Tensor forward(Tensor x, ConstMatrix residual, LayerState& saved, const LayerContext& context) override {
    const Workspace& workspace = context.workspace();
    record(std::move(x), saved, context);
    const auto& own = saved.get<Saved>(this);
    const Tensor results = through(projects_, Direction::kForward, activated(own, workspace), own, workspace);
    Tensor y = workspace.floats(own.probabilities.rows(), width_);
    collect_rows(workspace.threads, results.matrix(), own.rows.tokens(), own.weights.floats(), residual, y.matrix());
    return y;
  }

  void record(Tensor x, LayerState& saved, const LayerContext& context) override {
    const Workspace& workspace = context.workspace();
    auto& own = saved.get<Saved>(this);
    own.probabilities = workspace.floats(x.rows(), spec_.experts);
    own.weights = workspace.floats(x.rows(), spec_.routing.chosen);
    own.experts = Tensor({x.rows(), spec_.routing.chosen, Dtype::kI32}, workspace.pool);
    own.rows = Tensor(own.experts.shape(), workspace.pool);
    own.starts = Tensor({1, spec_.experts + 1, Dtype::kI32}, workspace.pool);
    multiply(workspace, Engine::kFloats, as_is(x.matrix()), router_.factor(), own.probabilities.matrix());
    choose_experts(workspace.threads, spec_.routing, own.probabilities.matrix(), {}, own.experts.tokens(),
                   own.weights.floats());
    sort_slots(own.experts.tokens(), own.rows.tokens(), own.starts.tokens());
    note_choices(owner_, own.experts, context);
    own.expanded = through(expands_, Direction::kForward, spread(x.matrix(), {}, own, workspace), own, workspace);
  }

  Tensor backward_input(ConstMatrix grad_y, LayerState& saved, const LayerContext& context) override {
    const Workspace& workspace = context.workspace();
    auto& own = saved.get<Saved>(this);
    own.mixed = through(projects_, Direction::kBack, spread(grad_y, {}, own, workspace), own, workspace);
    Tensor grad_weights(own.weights.shape(), workspace.pool);
    unweigh_rows(workspace.threads, activated(own, workspace).matrix(), own.rows.tokens(), own.weights.floats(),
                 own.mixed.matrix(), grad_weights.floats());
    activation_backward(workspace.threads, activation_, own.expanded.matrix(), own.mixed.matrix());
    unroute(own, grad_weights.floats(), context);

    const Tensor grads = through(expands_, Direction::kBack, own.expanded, own, workspace);
    Tensor grad_x = workspace.floats(grad_y.rows, width_);
    multiply(workspace, Engine::kFloats, as_is(own.probabilities.matrix()), router_.factor().flipped(),
             grad_x.matrix());
    collect_rows(workspace.threads, grads.matrix(), own.rows.tokens(), {}, grad_x.matrix(), grad_x.matrix());
    return grad_x;
  }

  void backward_weight(ConstMatrix x, ConstMatrix grad_y, LayerState& saved, const LayerContext& context) override {
    if (owner_.frozen()) return;
    const Workspace& workspace = context.workspace();
    const auto& own = saved.get<Saved>(this);
    add_outer_products(workspace, Engine::kFloats, own.probabilities.matrix(), x, router_.gradient.matrix());
    const auto add = [&](const Weights& weights, const Tensor& grads, const Tensor& inputs) {
      for_busy_experts(own, workspace, [&](size_t expert, Range rows) -> WholeProduct {
        const Matrix sums = weights[expert]->gradient.matrix();
        return {transposed(grads.matrix().slice_rows(rows)), as_is(inputs.matrix().slice_rows(rows)), sums, {sums}};
      });
    };
    add(projects_, spread(grad_y, own.weights.floats(), own, workspace), own.mixed);
    add(expands_, own.expanded, spread(x, {}, own, workspace));
  }

  LayerCost cost(const Workload& workload) const override {
    const size_t tokens = workload.tokens;
    const size_t slots = tokens * spec_.routing.chosen;
    const size_t busy = std::min(slots, spec_.experts);
    const Engine engine = owner_.engines().linear();
    const double products =
        static_cast<double>(busy) * (product_operations(ceil_div(slots, busy), width_, 3 * spec_.width, engine) +
                                     banding_operations(*expands_.front()) + banding_operations(*projects_.front())) +
        product_operations(tokens, width_, spec_.experts);
    const double passes = kPassOperations * static_cast<double>(slots * (2 * width_ + 3 * spec_.width + spec_.experts));
    const size_t multiplied = (slots * 3 * spec_.width + tokens * spec_.experts) * width_;

    const size_t stream = float_bytes(tokens, width_);
    const size_t sorted = float_bytes(slots, width_);
    const size_t mixed = float_bytes(slots, spec_.width);
    const size_t kept = float_bytes(tokens, spec_.experts) + float_bytes(slots, 3) +
                        round_up(float_bytes(1, spec_.experts + 1), BufferPool::kAlignment) + 2 * mixed;
    const size_t by_span = float_bytes(workload.tree.spans, spec_.experts);
    const size_t side = std::max(width_, 2 * spec_.width);
    const size_t panels =
        std::max(each_scratch_bytes(engine, spec_.experts, tokens, side, workload.threads),
                 owner_.frozen() ? 0 : each_scratch_bytes(engine, spec_.experts, side, tokens, workload.threads));
    return {.forward = products + passes,
            .input = products + 1.5 * passes,
            .weight = owner_.frozen() ? 0 : products + passes,
            .recompute = (products + passes) * 2 / 3,
            .useful_flops = (owner_.frozen() ? 4 : 6) * static_cast<double>(multiplied),
            .kept_bytes = kept,
            .deferred_bytes = kept + mixed,
            .forward_bytes = kept + sorted + std::max(stream, mixed) + panels,
            .backward_bytes = kept + mixed + float_bytes(1, slots + spec_.experts) + 2 * by_span +
                              std::max(mixed, sorted + stream + panels),
            .shared_bytes = by_span};
  }

 private:
  using Weights = std::vector<Parameter*>;
  enum class Direction { kForward, kBack };

  struct Saved {
    /// From I on, these two hold gradients: the logits', and their own.
    Tensor probabilities;
    Tensor expanded;
    /// From I on: the activation's result.
    Tensor mixed;
    // As routing.h describes them.
    Tensor experts;
    Tensor weights;
    Tensor rows;
    Tensor starts;

    Range rows_of(size_t expert) const {
      return {static_cast<size_t>(starts.tokens()[expert]), static_cast<size_t>(starts.tokens()[expert + 1])};
    }
    size_t memory_bytes() const { return bytes_in(probabilities, expanded, mixed, experts, weights, rows, starts); }
  };

  Tensor spread(ConstMatrix x, std::span<const float> weights, const Saved& own, const Workspace& workspace) const {
    Tensor sorted = workspace.floats(own.rows.shape().elements(), width_);
    spread_rows(workspace.threads, x, own.rows.tokens(), weights, sorted.matrix());
    return sorted;
  }

  Tensor activated(const Saved& own, const Workspace& workspace) const {
    Tensor mixed = workspace.floats(own.expanded.rows(), spec_.width);
    activation_forward(workspace.threads, activation_, own.expanded.matrix(), mixed.matrix());
    return mixed;
  }

  void for_busy_experts(const Saved& own, const Workspace& workspace,
                        FunctionRef<WholeProduct(size_t expert, Range rows)> product) {
    products_.clear();
    for (size_t expert = 0; expert < spec_.experts; ++expert) {
      if (own.rows_of(expert).size() > 0) products_.push_back(product(expert, own.rows_of(expert)));
    }
    multiply_each(workspace, owner_.engines().linear(), products_);
  }

  /// Each expert's rows of `sorted`, times its weight.
  Tensor through(const Weights& weights, Direction direction, const Tensor& sorted, const Saved& own,
                 const Workspace& workspace) {
    const auto factor = [&](size_t expert) {
      return direction == Direction::kForward ? weights[expert]->factor() : weights[expert]->factor().flipped();
    };
    Tensor result = workspace.floats(sorted.rows(), factor(0).plain.cols());
    for_busy_experts(own, workspace, [&](size_t expert, Range rows) -> WholeProduct {
      return {as_is(sorted.matrix().slice_rows(rows)), factor(expert), result.matrix().slice_rows(rows)};
    });
    return result;
  }

  /// Replaces the probabilities by the gradient of the router's logits.
  void unroute(Saved& own, std::span<const float> grad_weights, const LayerContext& context) {
    const Tensor pulls = balance_experts(owner_, own.experts, own.probabilities.matrix(), context);
    for (size_t index = 0; index < pulls.rows(); ++index) {
      const Range rows = pulled_rows(context, index);
      const auto slots = [&](auto all) {
        return all.subspan(rows.begin * spec_.routing.chosen, rows.size() * spec_.routing.chosen);
      };
      routing_backward(context.threads(), spec_.routing, slots(own.experts.tokens()), slots(own.weights.floats()),
                       slots(grad_weights), {pulls.matrix().row(index), pulls.cols()},
                       own.probabilities.matrix().slice_rows(rows));
    }
  }

  Layer& owner_;
  MixtureSpec spec_;
  size_t width_;
  Activation activation_;
  Parameter& router_;
  Weights expands_;
  Weights projects_;
  std::vector<WholeProduct> products_;
};

}  // namespace

std::unique_ptr<Sublayer> make_mixture(const SublayerPlace& place, const MixtureSpec& spec) {
  return std::make_unique<Mixture>(place, spec);
}

}  // namespace stagecoach
