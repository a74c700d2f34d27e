#pragma once

#include <optional>
#include <string>

#include "hub/http.h"
#include "hub/model_id.h"

namespace stagecoach::hub {

/// The cause and the remedy, if `response` denies access or finds nothing. It quotes none of the
/// server's own text, which could echo the token.
std::optional<std::string> explain_refusal(const Response& response, const ModelId& id, const HubSettings& settings);

/// A mistyped path such as `run/model` looks just like an id.
std::string folder_hint(const ModelId& id);

}  // namespace stagecoach::hub
