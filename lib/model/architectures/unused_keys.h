#pragma once

#include "model/architectures/config.h"

namespace stagecoach {

/// After `model_spec`: a warning that names the keys that it neither used nor knows to be harmless.
std::optional<std::string> unused_keys_warning(const Config& config);

/// Its dropout rates above 0, such as "attn_pdrop 0.1", which `--dropout` replaces.
std::vector<std::string> dropout_rates(const Config& config);

/// Up to a few of `names`, quoted, and how many more there are.
std::string quote_some(const std::vector<std::string>& names);

}  // namespace stagecoach
