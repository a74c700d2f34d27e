#include "train/setup/shared_model.h"

#include "comm/collectives.h"
#include "train/setup/agreement.h"
#include "train/setup/defaults.h"

namespace stagecoach {

ModelSource find_model(World& world, const Console& console, const Settings& settings) {
  // Rank 0 goes first, so that it does the downloading and shows the progress.
  constexpr Purpose kPurpose{"the model's files"};
  if (!world.is_root()) barrier(world, kPurpose);
  ModelSource source = ModelSource::find(settings.model, settings.from_scratch ? HubFiles::kTokenizer : HubFiles::kAll,
                                         console.notes(), folder_rules(settings));
  if (world.is_root()) barrier(world, kPurpose);
  if (const auto lora = model_options(settings, source, 1, true).lora; lora && !settings.lora_init.empty()) {
    source.adapter = WeightFiles::of_adapter(settings.lora_init, *lora, folder_rules(settings));
    if (const auto warning = AdapterConfig(settings.lora_init).warning()) source.warnings.push_back(*warning);
  }
  console.warn_of(source.warnings);
  require_same(world, "the model " + settings.model, std::to_string(source.fingerprint()));
  return source;
}

}  // namespace stagecoach
