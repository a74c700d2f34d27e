#include "formats/model_settings.h"
#include "base/error.h"

namespace stagecoach {

std::optional<LoraSettings> ModelSettings::lora() const {
  if (!lora_rank) return std::nullopt;
  return LoraSettings{*lora_rank, lora_alpha.value_or(2 * static_cast<double>(*lora_rank)), lora_targets, token_ids};
}

ModelOptions ModelSettings::options(const ModelSource& source, ModelOptions use) const {
  if (router_loss > 0 && source.spec.mixture_blocks == 0) {
    throw InputError("--router-loss balances a mixture's experts, but {} has none.", source.name);
  }
  if (router_loss > 0 && source.spec.mixture.router.routing.sigmoid) {
    throw InputError("--router-loss is defined for a softmax over the experts, but {} routes by sigmoids.",
                     source.name);
  }
  use.lora = lora();
  if (use.lora) use.lora->layout = source.adapter_layout;
  use.frozen_dtype = source.frozen_dtype();
  use.base_bits = base_bits;
  use.router_loss = router_loss;
  return use;
}

void ModelSettings::find_starting_adapter(const HubProgress& progress) {
  if (lora_init.empty()) return;
  lora_init = find_adapter(lora_init, progress);
  token_ids = AdapterConfig(lora_init).tokens_of();
}

FolderRules ModelSettings::pinned_rules() const {
  FolderRules pinned = rules;
  if (!lora_init.empty() && rules.commit.empty()) pinned.commit = AdapterConfig(lora_init).commit_of(name);
  return pinned;
}

}  // namespace stagecoach
