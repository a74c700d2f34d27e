#pragma once

#include <map>

#include "model/architectures/config.h"

namespace stagecoach {

/// After `model_spec`: the keys that it neither used nor knows to be harmless.
std::vector<std::string> unknown_keys(const Config& config);

/// The keys of a model's config that decide its mathematics, with their values as JSON. One inside an object is
/// "object.key".
std::map<std::string, std::string> deciding_keys(const std::string& config_text, const std::string& origin);

/// Throws an `InputError` for any of `names` that `--ignore` does not cover. Its message is `finding`, those names, and
/// `consequence`. An item of `ignored` covers that name, any name that starts or ends with it at a dot, and as a
/// pattern of the shell any name that it matches.
void require_ignored(std::vector<std::string> names, const std::vector<std::string>& ignored, std::string_view finding,
                     std::string_view consequence);

/// Its dropout rates above 0, such as "attn_pdrop 0.1", which `--dropout` replaces.
std::vector<std::string> dropout_rates(const Config& config);

/// Up to a few of `names`, quoted, and how many more there are.
std::string quote_some(const std::vector<std::string>& names);

}  // namespace stagecoach
