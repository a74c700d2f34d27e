#include <nlohmann/json.hpp>

#include <regex>

#include "base/publish.h"
#include "formats/card_file.h"
#include "hub/file_names.h"
#include "snapshot/migration/migration.h"
#include "snapshot/snapshot_folder.h"
#include "text/chat_template.h"

namespace stagecoach {
namespace {

void migrate_from_format_1(Json& state) {
  state.update({{"hub_model", ""},
                {"hub_commit", ""},
                {"lenient_reading", true},
                {"changes", Json::array()},
                {"template_clock", local_clock()},
                {"elapsed_seconds", 0},
                {"facts", Json::object()}});
  if (state.at("lora").is_object()) state["lora"]["tokens"] = Json::array();
  state.at("recipe").update({{"--optimizer", "adamw"},
                             {"--base-bits", "not given"},
                             {"--router-loss", "0"},
                             {"--val-split", "not given"},
                             {"--keep-best", "not given"},
                             {"--train-tokens", "none"}});
}

void migrate_from_format_2(Json& state) {
  state["first_format"] = state.at("lenient_reading") == true ? 1 : 2;
  state["validation_pending"] = false;
  // "base" may be a folder's name, and "hub_model" the path of an adapter whose own base is on the hub.
  const std::string name = state.at("hub_model");
  const bool local = fs::path(state.at("base_model").get<std::string>()).is_absolute() || name.ends_with("/adapter");
  state.at("facts").erase("base");
  if (is_hub_id(name) && !local) state["facts"]["base"] = name;
}

/// They stored no options, so a resume repeats them. These are what leaving one out meant.
GivenOptions older_defaults(const Json& state) {
  GivenOptions options{{"precision", {"f32"}}, {"line-ends", {"keep"}}, {"no-chat", {}}, {"epochs", {"1"}}};
  if (state.at("lora").is_object() && state.at("lora").at("tokens").empty()) options["train-tokens"] = {"none"};
  for (const std::string name : {"lr", "lr-schedule", "warmup-steps", "batch-size", "seq-len"}) {
    if (const auto value = state.at("recipe").find("--" + name); value != state.at("recipe").end()) {
      options[name] = {*value};
    }
  }
  return options;
}

/// They stored no engines. In bf16 they took AMX or else AVX512-BF16 wherever it was, for every product.
Json older_engines(const Json& state) {
  Engine engine = Engine::kFloats;
  if (state.at("facts").value("precision", "") == "bf16") {
    engine = engine_for(Precision::kBf16);
    if (engine == Engine::kRounded && is_allowed(Engine::kDotPairs)) engine = Engine::kDotPairs;
  }
  return {{"floats", to_string(engine)}, {"small", to_string(engine)}, {"integers", nullptr}};
}

/// They knew plain text of over 16 Mi tokens only by these samples.
std::vector<Range> sampled_ids(size_t ids) {
  constexpr size_t kPlaces = 1024;
  constexpr size_t kIdsPerPlace = 16 * kKiB;
  std::vector<Range> samples(kPlaces);
  for (size_t place = 0; place < kPlaces; ++place) {
    const Range range = share(ids, kPlaces, place);
    samples[place] = run_from(range.begin, kIdsPerPlace, range.end);
  }
  return samples;
}

}  // namespace

void migrate_state(Json& state, int format) {
  if (format < 2) migrate_from_format_1(state);
  if (format < 3) migrate_from_format_2(state);
  state.emplace("options", older_defaults(state));
  if (!state.contains("engines")) state["engines"] = older_engines(state);
  state.at("options").emplace("share-prefixes", Json::array({"off"}));
  state.at("options").emplace("head-slices", Json::array({"1"}));
  state.at("options").emplace("piece-tokens", Json::array({"off"}));
  state.at("options").emplace("task", Json::array({"generate"}));
  Json& recipe = state.at("recipe");
  recipe.emplace(kMethodKey, recipe.contains("--dpo-beta") ? "on preferences, by DPO" : "to predict tokens");
}

Recipe older_data_hashes(int first_format, const Dataset& training, const Dataset* validation) {
  if (first_format >= 3) return {};
  Recipe hashes{{"--data", recipe_hash(training.partial_fingerprint(sampled_ids))}};
  if (validation) hashes["--val-data"] = recipe_hash(validation->partial_fingerprint(sampled_ids));
  return hashes;
}

void migrate_run_folder(const fs::path& run, int first_format) {
  // A run may have left one of these before its first snapshot, and so have no format.
  const std::regex older_draft(R"(\.unfinished-\d{19}(-\d+)?)");
  std::error_code ignored;
  for (const fs::path& path : fs::directory_iterator(snapshots_of(run), ignored)) {
    if (std::regex_match(path.filename().string(), older_draft)) fs::remove_all(path, ignored);
  }
  if (first_format >= 3) return;

  // They did not list the files of their model and adapter. This lists those that are surely ours.
  for (const auto& [name, weights] : {std::pair("model", kWeightsFile), {"adapter", kAdapterWeightsFile}}) {
    std::vector<std::string> ours{std::string(weights)};
    const std::optional<fs::path> card = file_in(run / name, kCardFile);
    if (card && is_generated_card(read_bytes(*card, kMostJsonFileBytes))) ours.emplace_back(kCardFile);
    adopt_files(run / name, ours);
  }
}

}  // namespace stagecoach
