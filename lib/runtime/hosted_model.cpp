#include "runtime/hosted_model.h"

#include "base/error.h"
#include "base/machine.h"
#include "base/units.h"

namespace stagecoach {

ModelOptions ModelHosting::options(const ModelSource& source) const {
  return {.positions = generation_positions(source),
          .training = false,
          .frozen_dtype = source.frozen_dtype(),
          .engines = engines,
          .base_bits = base_bits};
}

HostedModel::HostedModel(const ModelSource& source, const ModelHosting& hosting, std::uint64_t seed)
    : source(source),
      threads(hosting.threads),
      budget_bytes(hosting.budget_bytes > 0 ? hosting.budget_bytes : host_memory_bytes()),
      model(source.spec, hosting.options(source)) {
  source.check(model);
  const Layers layers = hosting.layers ? model.layers(*hosting.layers) : model.layers();
  size_t bytes = 0;
  for (const auto& layer : layers) bytes += layer->held_bytes();
  if (bytes > budget_bytes) {
    throw InputError("{} takes {}, but this {} has {}, and such a model must be whole in one process.{}", source.name,
                     format_bytes(bytes), hosting.budget_bytes > 0 ? "rank" : "host", format_bytes(budget_bytes),
                     hosting.base_bits == 4 ? "" : " --base-bits 4 makes it smaller.");
  }
  for (const auto& layer : layers) {
    source.load(*layer, {threads, &weights}, seed);
    bytes -= layer->held_bytes();
    // Packing holds a weight twice for a moment, and may leave a gap as large.
    constexpr size_t kSlackBytes = 8 * kMiB;
    if (resident_bytes() + layer->held_bytes() + bytes + kSlackBytes <= budget_bytes) {
      layer->pack({threads, &activations}, &weights);
    }
  }
  weights.trim();
  activations.trim();
}

}  // namespace stagecoach
