#include "plan/layer_timing.h"

#include <map>
#include <numeric>

#include "base/units.h"
#include "kernels/convert.h"

namespace stagecoach {
namespace {

/// It spans many of the system's time slices, so that a core which is shared shows as slower.
constexpr double kSecondsForKind = 0.25;
constexpr double kMostSecondsForRun = 2;
constexpr size_t kMostTimedTokens = 4096;

double mean_of(std::span<const double> values) {
  return ratio(std::accumulate(values.begin(), values.end(), 0.0), values.size());
}

/// Small numbers that vary, as a router needs. Drawing each would take longer than the timing.
void fill_with_pattern(Tensor& tensor) {
  constexpr size_t kPeriod = 4093;
  std::vector<float> pattern(kPeriod);
  for (size_t index = 0; index < kPeriod; ++index) pattern[index] = 0.02F * RandomKey(0).normal(index);
  const Dtype dtype = tensor.shape().dtype;
  for (size_t at = 0; at < tensor.shape().elements(); at += kPeriod) {
    narrow(std::span(pattern).first(run_from(at, kPeriod, tensor.shape().elements()).size()), dtype,
           tensor.bytes().subspan(at * size_of(dtype)));
  }
}

Tensor patterned(TensorShape shape, BufferPool* pool) {
  Tensor tensor(shape, pool);
  fill_with_pattern(tensor);
  return tensor;
}

void make_up_weights(Layer& layer, const Workspace& workspace, bool packs) {
  for (Parameter& parameter : layer.parameters()) {
    if (parameter.use.keeps_stored_codes()) {
      parameter.keep_stored_codes(workspace, [](PackedWeight& /*zeros*/) {});
    } else if (parameter.use.is_lossy()) {
      parameter.original = [shape = parameter.shape](const Workspace& space) { return patterned(shape, space.pool); };
      Hasher unused;
      parameter.keep_codes(workspace, unused);
    } else {
      parameter.allocate(workspace);
      fill_with_pattern(parameter.value);
      parameter.repack(workspace.threads);
    }
  }
  if (packs) layer.pack(workspace, workspace.pool);
}

/// The seconds of one forward and backward.
double time_layer(Layer& layer, const Workload& workload, bool packs) {
  BufferPool pool;
  const StepContext step{.workspace = {Threads(workload.threads), &pool},
                         .targets = workload.tokens,
                         .tokens = workload.tokens,
                         .last_stage_begin = layer.index()};
  std::vector<size_t> offsets;
  for (size_t offset = 0; offset <= workload.tokens; offset += workload.seq_len) offsets.push_back(offset);
  const std::vector<Token> labels(workload.tokens);
  CarriedTensors carried;
  const std::vector<CarriedSpec>& specs = layer.spec().carried;
  for (size_t index = 0; index < specs.size(); ++index) {
    if (!specs[index].is_read_in({layer.index(), layer.index() + 1})) continue;
    carried.value(index) = patterned({workload.tokens, specs[index].cols}, &pool);
  }
  const LayerContext context{&step, {offsets}, labels, {}, &carried};
  // The layer outlives the pool.
  const std::unique_ptr<Layer, void (*)(Layer*)> releasing(&layer, [](Layer* held) { held->release(); });
  make_up_weights(layer, step.workspace, packs);
  const Tensor input = patterned(layer.input_shape(context.sequences), &pool);
  const auto run = [&] {
    Tape tape;
    layer.backward_input(layer.forward(input, tape, context), tape, context);
    layer.backward_weight(tape, context);
  };
  // The first run touches new pages.
  run();
  const Stopwatch watch;
  size_t runs = 0;
  for (; watch.seconds() < kSecondsForKind; ++runs) run();
  return ratio(watch.seconds(), runs);
}

/// The run's microbatch, or as much of it as fits `bytes` and `operations`.
std::optional<Workload> workload_within(const Layer& layer, const StepSizes& sizes, size_t threads, size_t bytes,
                                        double operations) {
  constexpr size_t kLeastTokens = 128;
  const size_t all = std::min(sizes.microbatch_tokens(), kMostTimedTokens);
  for (size_t tokens = all; tokens >= std::min(all, kLeastTokens); tokens /= 2) {
    const size_t length = std::min({sizes.seq_len, layer.options().positions, tokens});
    const Workload workload{
        .tokens = tokens / length * length, .seq_len = length, .threads = threads, .sequences = tokens / length};
    const LayerCost cost = layer.cost(workload);
    size_t needed = std::max(cost.forward_bytes, cost.backward_bytes) + float_bytes(tokens, layer.input_width());
    for (const Parameter& one : layer.parameters()) {
      // Besides the weights: a gradient, or a frozen weight as it is before it is packed.
      needed += one.held_bytes() + one.packed_bytes() + one.shape.bytes();
    }
    if (needed <= bytes && cost.operations() <= operations) return workload;
  }
  return std::nullopt;
}

}  // namespace

std::vector<double> time_layers(const Model& model, const PlanRequest& request, const Plan& plan, size_t position,
                                double core_gflops) {
  const Model copy(model.spec(), model.options());
  const size_t threads = request.ranks[position].threads;
  const RankMemory& memory = plan.memory[position];
  const double rate = core_gflops * 1e9 * speed_of_threads(threads);
  const auto pace_of = [&](Layer& layer) {
    const std::optional<Workload> workload = workload_within(
        layer, request.sizes, threads, memory.total() - std::min(memory.total(), memory.base + copy.shared_bytes()),
        kMostSecondsForRun * rate);
    const double operations = workload ? layer.cost(*workload).operations() : 0;
    return operations > 0 ? time_layer(layer, *workload, memory.packs) * rate / operations : 0;
  };

  // A block's layers are of one kind if they state the same cost. The head's last slice stands for them all.
  const LayerNeeds needs(model, request);
  std::map<double, double> by_cost;
  std::vector<double> paces(copy.layers().size(), copy.spec().sequence_head ? 0 : pace_of(copy.head()));
  paces.front() = 0;
  for (size_t layer = 1; is_in_block(layer, copy.spec().layers()); ++layer) {
    const auto [kind, is_new] = by_cost.try_emplace(needs.costs[layer].operations());
    if (is_new) kind->second = pace_of(*copy.layers()[layer]);
    paces[layer] = kind->second;
  }
  const size_t timed = paces.size() - static_cast<size_t>(std::ranges::count(paces, 0.0));
  if (timed == 0) return {};
  const double mean = mean_of(paces) * ratio(paces.size(), timed);
  std::ranges::replace(paces, 0.0, mean);
  return paces;
}

void pool_paces(std::vector<std::vector<double>>& ranks) {
  constexpr double kAlike = 1.25;
  std::vector<std::vector<double>*> timed;
  for (std::vector<double>& paces : ranks) {
    if (!paces.empty()) timed.push_back(&paces);
  }
  if (timed.empty()) return;
  const auto average = [](std::span<std::vector<double>* const> some) {
    std::vector<double> mean(some.front()->size());
    for (const std::vector<double>* paces : some) {
      for (size_t layer = 0; layer < mean.size(); ++layer) mean[layer] += ratio((*paces)[layer], some.size());
    }
    return mean;
  };
  std::ranges::stable_sort(timed, {}, [](const std::vector<double>* paces) { return mean_of(*paces); });
  for (size_t first = 0, end = 0; first < timed.size(); first = end) {
    while (end < timed.size() && mean_of(*timed[end]) <= kAlike * mean_of(*timed[first])) ++end;
    const auto alike = std::span(timed).subspan(first, end - first);
    const std::vector<double> mean = average(alike);
    for (std::vector<double>* paces : alike) *paces = mean;
  }
  for (std::vector<double>& paces : ranks) {
    if (paces.empty()) paces = average(timed);
  }
}

}  // namespace stagecoach
