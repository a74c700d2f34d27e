#include "plan/replica_waits.h"

#include <algorithm>
#include <cmath>

#include "comm/replica_group.h"

namespace stagecoach {
namespace {

/// When a layer's weights are first needed, and when its gradients are done.
struct LayerTimes {
  size_t bytes;
  double needed;
  double done;
};

/// In the order in which the weights are sent. A stage's layers are taken to share its actions evenly.
std::vector<LayerTimes> times_of_layers(const Model& model, const LayerNeeds& needs, const Layout& layout,
                                        const std::vector<Span>& spans) {
  std::vector<const Span*> first(layout.stages.size());
  std::vector<const Span*> last(layout.stages.size());
  for (const Span& span : spans) {
    if (!first[span.action.stage]) first[span.action.stage] = &span;
    last[span.action.stage] = &span;
  }
  std::vector<LayerTimes> layers;
  size_t tied_bytes = 0;
  for (size_t stage = 0; stage < layout.stages.size(); ++stage) {
    const Range own = layout.stages[stage];
    for (size_t layer = own.begin; layer < own.end && first[stage]; ++layer) {
      if (model.spec().tied && layout.head_in(stage).contains(layer)) {
        tied_bytes += needs.trained_bytes[layer];
        continue;
      }
      const double before = ratio(layer - own.begin, own.size());
      layers.push_back({needs.trained_bytes[layer], std::lerp(first[stage]->start, first[stage]->end, before),
                        std::lerp(last[stage]->end, last[stage]->start, before)});
    }
  }
  // The embedding borrows a tied table's rows before the first action, and gives their gradients back after the last.
  layers.insert(layers.begin(), {tied_bytes, 0, spans.back().end});
  return layers;
}

/// The time that a rank's link takes for the replicas' sum of so many bytes of gradients. Their weights take as long.
double exchange_operations(const PlanRequest& request, size_t bytes, const Buckets& buckets) {
  return std::max(request.sizes.summing_traffic() / 2 * static_cast<double>(bytes) * request.operations_per_byte,
                  request.message_delay() * ratio(buckets.count, buckets.window));
}

}  // namespace

double replica_waits(const Model& model, const PlanRequest& request, const LayerNeeds& needs, const Layout& layout,
                     const Timeline& timeline, size_t rank) {
  const std::vector<LayerTimes> layers = times_of_layers(model, needs, layout, timeline.spans[rank]);
  size_t bytes = 0;
  for (const LayerTimes& layer : layers) bytes += layer.bytes;
  const Buckets buckets(bytes / sizeof(float), request.sizes.replicas);
  const double whole = buckets.count == 0 ? 0 : exchange_operations(request, bytes, buckets);
  if (whole == 0) return 0;
  // A layer's last bytes share a bucket with the next one's first.
  const double delay = request.message_delay() + ratio(whole, 2 * buckets.count);

  double stall = 0;
  double arrived = delay;
  for (const LayerTimes& layer : layers) {
    arrived += whole * ratio(layer.bytes, bytes);
    if (layer.bytes > 0) stall = std::max(stall, arrived - layer.needed);
  }
  double summed = 0;
  for (auto layer = layers.rbegin(); layer != layers.rend(); ++layer) {
    if (layer->bytes > 0) summed = std::max(summed, layer->done) + whole * ratio(layer->bytes, bytes);
  }
  return stall + std::max(0.0, summed + delay - timeline.makespan);
}

}  // namespace stagecoach
