#include "runtime/hosted_model.h"

#include "base/error.h"
#include "base/machine.h"
#include "base/units.h"
#include "formats/model_description.h"

namespace stagecoach {

WholeModel::WholeModel(Tokenizer loaded, const ModelSource& source, const ModelHosting& hosting, std::uint64_t seed)
    : HostedModel(source, hosting, seed), tokenizer(std::move(loaded)), stop_tokens(stagecoach::stop_tokens(source)) {}

HostedModel::HostedModel(const ModelSource& source, const ModelHosting& hosting, std::uint64_t seed)
    : source(source),
      threads(hosting.threads),
      budget_bytes(hosting.budget_bytes > 0 ? hosting.budget_bytes : host_memory_bytes()),

      model(source.spec, {.positions = generation_positions(source),
                          .training = false,
                          .frozen_dtype = source.frozen_dtype(),
                          .engines = hosting.engines,
                          .base_bits = hosting.base_bits}) {
  source.check(model);

  const size_t bytes = model.sum_over_parameters([](const Parameter& one) { return one.held_bytes(); });
  if (bytes > budget_bytes) {
    throw InputError("{} takes {}, but this {} has {}, and answering needs the whole model in one process.{}",
                     source.name, format_bytes(bytes), hosting.budget_bytes > 0 ? "rank" : "host",
                     format_bytes(budget_bytes), hosting.base_bits == 4 ? "" : " --base-bits 4 makes it smaller.");
  }
  // Packing holds a weight twice for a moment.
  const bool roomy = bytes < budget_bytes / 2;

  for (const auto& layer : model.layers()) {
    source.load(*layer, {threads, &weights}, seed);
    if (roomy) layer->pack({threads, &activations}, &weights);
  }
  weights.trim();
  activations.trim();
}

}  // namespace stagecoach
