#include "train/whole_model.h"

#include "base/error.h"
#include "base/machine.h"
#include "base/units.h"
#include "formats/model_description.h"

namespace stagecoach {

WholeModel::WholeModel(const ModelSource& source, CompletionSettings settings)
    : source(source),
      settings(settings),
      tokenizer(Tokenizer::load(source.folder, source.spec.vocab_size)),
      model(source.spec, {.positions = generation_positions(source),
                          .training = false,
                          .frozen_dtype = source.frozen_dtype(),
                          .precision = settings.precision,
                          .base_bits = settings.base_bits}),
      stop_tokens(stagecoach::stop_tokens(source)) {
  source.check(model);
  const size_t room = settings.budget_bytes > 0 ? settings.budget_bytes : host_memory_bytes();
  const size_t bytes = model.sum_over_parameters([](const Parameter& one) { return one.held_bytes(); });
  if (bytes > room) {
    throw InputError("{} takes {}, but this {} has {}, and generating needs the whole model in one process.{}",
                     source.name, format_bytes(bytes), settings.budget_bytes > 0 ? "rank" : "host", format_bytes(room),
                     settings.base_bits == 4 ? "" : " --base-bits 4 makes it smaller.");
  }
  // Packing holds a weight twice for a moment.
  const bool roomy = bytes < room / 2;
  const Threads threads(settings.threads);
  for (const auto& layer : model.layers()) {
    source.load(*layer, {threads, &weights}, settings.seed);
    if (roomy) layer->pack({threads, &activations}, &weights);
  }
  weights.trim();
  activations.trim();
}

}  // namespace stagecoach
