#include "hub/path_or_id.h"

#include <algorithm>
#include <regex>

#include "base/error.h"
#include "base/strings.h"
#include "hub/cache.h"
#include "hub/settings.h"

namespace stagecoach {

std::optional<std::string> sign_of_path(const std::string& id, const std::vector<fs::path>& starts) {
  const std::optional<hub::ModelId> parsed = hub::ModelId::parse(id);
  if (!parsed || id.find('@') != std::string::npos) return std::nullopt;
  if (hub::Cache(HubSettings::from_environment().cache, *parsed).commit()) return std::nullopt;

  const std::regex usual_folder(
      R"(((\w*_)?(runs?|models?|outputs?|results?|checkpoints?)|out|ckpts?|adapters?|weights|data|tmp|build)[-_\d]*)",
      std::regex::icase);
  const std::regex usual_end(
      R"(model|adapter|(base|final|merged|best|last|saved)([-_]model)?|(checkpoint|step)[-_]\d+|.*\.(json|safetensors|bin|pt))");
  if (std::regex_match(parsed->owner, usual_folder)) {
    return fmt::format("{} is a usual name for a folder", parsed->owner);
  }
  if (std::regex_match(parsed->name, usual_end)) return fmt::format("{} is a usual end of a path", parsed->name);
  for (const fs::path& start : starts) {
    std::error_code unreadable;
    if (is_there(start / parsed->owner)) return fmt::format("{} is here", parsed->owner);
    for (const fs::path& entry : fs::directory_iterator(start, unreadable)) {
      const std::string name = entry.filename();
      if (edit_distance(name, parsed->owner) <= 2 && is_there(entry / parsed->name)) {
        return fmt::format("{}/{} is here", name, parsed->name);
      }
    }
  }
  return std::nullopt;
}

void require_no_path(const std::string& id) {
  const std::optional<std::string> sign = sign_of_path(id, {"."});
  if (!sign) return;
  throw InputError(
      "--model: {0} is taken for a path, because {1}, and no model is there. The hub is not asked. For a model of that "
      "name on the hub, write {0}@main.",
      id, *sign);
}

}  // namespace stagecoach
