#include "hub/refusal.h"

#include "hub/url.h"

namespace stagecoach::hub {

std::optional<std::string> explain_refusal(const Response& response, const ModelId& id, const HubSettings& settings) {
  if (response.status != 401 && response.status != 403 && response.status != 404) return std::nullopt;
  const std::string origin = origin_of(settings.endpoint);
  const std::string_view code = response.header("x-error-code");
  if (code == "GatedRepo") {
    return fmt::format("{0} is gated. Accept its terms at {1}/{0}, and set HF_TOKEN to a token of that account.",
                       id.repository(), origin);
  }
  if (code == "RevisionNotFound") {
    return fmt::format(
        "{} has no revision {} of {}, or no longer the cached one. Check what follows the @, or get the newest with "
        "`stagecoach download --model {}`.",
        origin, id.revision, id.repository(), id.repository());
  }
  if (code == "EntryNotFound") {
    return fmt::format("{} has no config.json. Name a model that is saved in the format of `transformers`.", id.text());
  }
  if (response.status != 404 && !settings.token.empty()) {
    return fmt::format(
        "{} refused the token for {} (HTTP status {}), or has no such model. Check the name, and set HF_TOKEN to a "
        "valid token that may read it. {}",
        origin, id.text(), response.status, folder_hint(id));
  }
  // The hub answers alike for a private model and for none.
  return fmt::format(
      "{} has no model {}, or it is private (HTTP status {}). Check the name, or set HF_TOKEN to a token that may read "
      "it. {}",
      origin, id.text(), response.status, folder_hint(id));
}

std::string folder_hint(const ModelId& id) {
  return fmt::format("If you meant a local folder, {} does not exist.", id.text());
}

}  // namespace stagecoach::hub
