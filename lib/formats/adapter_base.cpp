#include "formats/adapter_base.h"

#include <nlohmann/json.hpp>

#include <set>

#include "base/error.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/publish.h"
#include "hub/file_names.h"
#include "hub/path_or_id.h"
#include "model/architectures/presets.h"
#include "model/architectures/unused_keys.h"

namespace stagecoach {
namespace {

/// Null if there is none.
Json read_base_record(const fs::path& folder) {
  const std::optional<fs::path> path = file_in(folder, kRecordFile);
  Json record = path ? read_json_object(*path).value("base", Json()) : Json();
  if (record.is_null() || (record.is_object() && record["weights"].is_string() && record["config"].is_object())) {
    return record;
  }
  throw InputError(R"({}: "base" lacks its "weights" or its "config". Restore the file.)", path.value_or("").string());
}

std::string card_in(const fs::path& folder) {
  return file_in(folder, "README.md") ? read_bytes(folder / "README.md", kMostJsonFileBytes) : "";
}

bool holds_model(const fs::path& folder) { return file_in(folder, kConfigFile) || file_in(folder, kAdapterConfigFile); }

/// Adapters of formats 1 and 2 name their base as it was typed, but their run's snapshots have the whole path.
std::optional<std::string> base_of_run(const fs::path& run) {
  std::error_code missing;
  for (const fs::path& snapshot : fs::directory_iterator(run / "snapshots", missing)) {
    if (!file_in(snapshot, "manifest.json")) continue;
    const Json manifest = Json::parse(read_bytes(snapshot / "manifest.json", kMostJsonFileBytes), nullptr, false);
    const Json::json_pointer place("/state/base_model");
    if (manifest.contains(place) && manifest[place].is_string()) return manifest[place];
  }
  return std::nullopt;
}

/// Our own card has a "base_model" only for one on the hub.
bool was_trained_on_folder(const fs::path& adapter) {
  const std::string card = card_in(adapter);
  return card.find("\n- stagecoach\n") != std::string::npos && card.find("\nbase_model: ") == std::string::npos;
}

/// Where a relative path in the adapter may start: where it was trained is not known.
std::vector<fs::path> possible_starts(const fs::path& folder) {
  std::vector<fs::path> starts{fs::current_path()};
  for (fs::path above = resolved(folder); above.has_relative_path(); above = above.parent_path()) {
    starts.push_back(above);
  }
  return starts;
}

/// A run has the two side by side, and an export has the adapter inside.
bool is_merged_form_of(const fs::path& model, const fs::path& adapter) {
  const fs::path place = resolved(adapter / ".");
  const fs::path above = (place.has_filename() ? place : place.parent_path()).parent_path();
  std::error_code missing;
  if (!fs::equivalent(above / "adapter", adapter, missing)) return false;
  if (file_in(above, "metrics.jsonl")) return fs::equivalent(above / "model", model, missing);
  return fs::equivalent(above, model, missing) &&
         card_in(model).find("with a LoRA adapter merged in") != std::string::npos;
}

/// In words. Empty if there is none.
std::string difference_from(const Json& record, const AdapterBase& found) {
  Json keys = record["config"];
  for (const auto& [key, value] : found.config) keys.emplace(key, Json());
  for (const auto& item : keys.items()) {
    const Json now = found.config.contains(item.key()) ? Json::parse(found.config.at(item.key())) : Json();
    if (now == item.value()) continue;
    return fmt::format("its config's \"{}\" was {:.60} and is now {:.60}", item.key(), dump_json(item.value()),
                       dump_json(now));
  }
  return record["weights"] == found.weights ? "" : "its weights differ";
}

}  // namespace

AdapterBase AdapterBase::of(const ModelSource& source) {
  AdapterBase base{source.name, "", "random", deciding_keys(source.config_text, source.config_origin),
                   source.ignored_keys};
  std::ranges::copy(source.ignored_tensors, std::back_inserter(base.ignored));
  if (source.is_on_hub()) {
    base.name = source.name.substr(0, source.name.find('@'));
    base.commit = source.commit;
  } else if (holds_model(source.name)) {
    base.name = resolved(source.name);
  }
  if (source.weights) {
    base.weights = "xxh3:" + to_hex(source.weights->hash_of(source.stored_spec.value_or(source.spec)));
    for (const MergedAdapter& update : source.merged) base.weights += "+" + to_hex(update.fingerprint());
  }
  return base;
}

void AdapterBase::write_record(const fs::path& folder, const fs::path& destination) const {
  Json record{{"weights", weights}, {"config", Json::object()}};
  for (const auto& [key, value] : config) record["config"][key] = Json::parse(value);
  if (!ignored.empty()) record["ignored"] = ignored;
  if (fs::path(name).is_absolute()) record["relative_path"] = fs::path(name).lexically_relative(resolved(destination));
  publish_file(folder / kRecordFile, dump_json({{"base", record}}, 2) + "\n");
}

std::vector<std::string> ignored_in_base_of(const fs::path& folder, std::vector<std::string> ignored) {
  Json record = read_base_record(folder);
  for (const Json& name : record["ignored"]) {
    if (name.is_string()) ignored.push_back(name);
  }
  return ignored;
}

std::string find_base(const fs::path& folder) {
  const AdapterConfig adapter(folder);
  const Json record = read_base_record(folder);
  std::string name = adapter.base();
  const auto refuse = [&](std::string_view problem) {
    throw InputError(
        "--model: {0} is a LoRA adapter, but its \"base_model_name_or_path\", {1}, {2}. Correct that in {3}, or name "
        "the base and give the adapter to --lora-init, or merge "
        "it: "
        "stagecoach export --from {0} --model BASE --out DIR",
        folder.string(), quote_some({name}), problem, kAdapterConfigFile);
  };
  if (name.empty() || name == kUnnamedBase) refuse("names no base");
  if (!adapter.commit_of(name).empty() && is_hub_id(name)) return name + "@" + adapter.revision();
  if (record.is_null() && fs::path(name).is_relative()) {
    const std::optional<std::string> whole = base_of_run(resolved(folder).parent_path());
    if (whole && fs::path(*whole).is_absolute() && (holds_model(*whole) || is_hub_id(name))) name = *whole;
  }
  if (fs::path(name).is_absolute() && holds_model(name)) return name;

  // The run and its base may have moved together.
  const Json moved = record.is_null() ? Json() : record.value("relative_path", Json());
  if (moved.is_string() && holds_model(folder / moved.get<std::string>())) {
    return resolved(folder / moved.get<std::string>());
  }
  std::set<fs::path> found;
  for (const fs::path& start : possible_starts(folder)) {
    if (holds_model(start / adapter.base())) found.insert(resolved(start / adapter.base() / ""));
  }
  if (found.size() > 1) refuse(fmt::format("could be {} or {}", found.begin()->string(), found.rbegin()->string()));
  if (!found.empty()) return *found.begin();
  if (preset_config(name)) return name;
  if (!adapter.revision().empty()) name += "@" + adapter.revision();
  if (!is_hub_id(name) || (adapter.revision().empty() && was_trained_on_folder(folder))) refuse("is no folder here");
  if (const auto sign = sign_of_path(name, {".", resolved(folder).parent_path()})) {
    refuse(fmt::format(
        R"(is no folder here. It is taken for a path, because {}; a "revision" of "main" would mean the hub)", *sign));
  }
  return name;
}

void require_base_of(const fs::path& folder, const ModelSource& source) {
  const auto is_this = [&](const MergedAdapter& update) { return update.holds(AdapterConfig(folder).weights_path()); };
  if (is_merged_form_of(source.weights_folder, folder) || std::ranges::any_of(source.merged, is_this)) {
    throw InputError(
        "{} already has the adapter {} merged in, which would be applied twice. Give --model the adapter's base.",
        source.name, folder.string());
  }
  const Json record = read_base_record(folder);
  if (record.is_null()) return;
  if (const std::string difference = difference_from(record, AdapterBase::of(source)); !difference.empty()) {
    throw InputError(
        "{} is not the model that the adapter {} was trained on: {}. Name or restore that model. To apply the adapter "
        "to "
        "another on purpose, remove the \"base\" of its {}.",
        source.weights_folder.empty() ? source.name : source.weights_folder.string(), folder.string(), difference,
        kRecordFile);
  }
}

}  // namespace stagecoach
