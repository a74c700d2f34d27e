#include "base/console.h"
#include "cli/command.h"
#include "cli/output.h"
#include "hub/hub.h"
#include "hub/path_or_id.h"

namespace stagecoach {

Command download_command() {
  const auto id = std::make_shared<std::string>();
  const auto take = [id](Arg argument) {
    if (!is_hub_id(argument.text())) argument.refuse("OWNER/NAME, such as distilbert/distilgpt2");
    *id = argument.text();
  };
  const auto run = [id](const Invocation&) {
    require_no_path(*id);
    HubSettings settings = HubSettings::from_environment();
    settings.refresh = true;
    print(fetch_model(*id, HubFiles::kAll, settings, Console(true).notes()).string() + "\n");
  };
  return {
      .name = "download",
      .summary = "Fetch a model into the Hugging Face cache for nodes that are offline, and print its folder.",
      .examples = {"stagecoach download --model distilbert/distilgpt2"},
      .groups = {{"Options", {{"model", "HUB_ID", "OWNER/NAME, or OWNER/NAME@REVISION.", take, {.required = true}}}}},
      .run = run,
      .positional = "model"};
}

}  // namespace stagecoach
