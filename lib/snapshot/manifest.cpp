#include "snapshot/manifest.h"

#include <nlohmann/json.hpp>

#include "base/hash.h"
#include "base/json.h"
#include "base/publish.h"
#include "snapshot/migration/migration.h"
#include "snapshot/snapshot_history.h"

template <typename Value>
struct nlohmann::adl_serializer<std::optional<Value>> {
  static void to_json(json& to, const std::optional<Value>& from) { to = from ? json(*from) : json(); }
  static void from_json(const json& from, std::optional<Value>& to) {
    to = from.is_null() ? std::nullopt : std::optional(from.get<Value>());
  }
};

namespace stagecoach {

void to_json(nlohmann::json& to, Engine engine) { to = to_string(engine); }
void from_json(const nlohmann::json& from, Engine& engine) {
  const std::optional<Engine> named = engine_named(from.get<std::string>());
  if (!named) throw InputError("{} is no engine", from.dump());
  engine = *named;
}

// These names are the format. Renaming a member needs a new format version.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Progress, step, position)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(BatchSizeChange, step, size, reason)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DynamicBatchingState::Trial, size, steps, speed)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DynamicBatchingState, history, steps, memory_sum, performance_sum, ceiling, trials,
                                   settled)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LoraSize, rank, alpha)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(AdapterLayout, modules, saved, dora, unties, vocab_size,
                                                swaps_expert_sides)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(LoraSettings, rank, alpha, targets, tokens, layout)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Engines, floats, small, integers)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SettingChange, step, option, from, to)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RunState, progress, recipe, microbatch_size, engines, planned_steps, batching,
                                   initial_validation_loss, lora, base_model, from_scratch, seed, hub_model, hub_commit,
                                   first_format, validation_pending, changes, template_clock, elapsed_seconds, facts,
                                   options)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Manifest::Entry, file, checksum)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Manifest, state, tensors, files)

namespace {

/// The checksum covers the file's bytes from the line after its own, so that it does not depend on
/// how a JSON library prints numbers.
std::string opening(std::string_view rest) { return fmt::format("{{\"checksum\": \"{}\",", to_hex(hash_text(rest))); }

Json read_checked(const fs::path& path) {
  const std::string text = read_bytes(path, kMostJsonFileBytes);
  const size_t cut = std::min(text.find('\n'), text.size());
  if (text.substr(0, cut) != opening(std::string_view(text).substr(cut))) {
    throw InputError("{} fails its checksum", path.string());
  }
  return parse_json(text, path.string());
}

}  // namespace

void Manifest::write(const fs::path& snapshot) {
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(snapshot)) {
    if (!entry.is_regular_file() || entry.path().extension() == ".safetensors") continue;
    if (entry.path().parent_path().filename() == kEarlierSteps) continue;
    files[entry.path().lexically_relative(snapshot).string()] = file_checksum(entry.path());
  }
  Json json = *this;
  json["format_version"] = kSnapshotFormat;
  const std::string rest = dump_json(json, 1).substr(1) + "\n";
  publish_file(snapshot / kManifestFile, opening(rest) + rest);
}

Manifest Manifest::read(const fs::path& snapshot) {
  Json json;
  try {
    json = read_checked(snapshot / kManifestFile);
    const int format = json.at("format_version").is_number_integer() ? json["format_version"].get<int>() : 0;
    if (format >= 1 && format <= kSnapshotFormat) {
      migrate_state(json.at("state"), format);
      auto manifest = json.get<Manifest>();

      for (const auto& [name, checksum] : manifest.files) {
        if (file_checksum(snapshot / name) != checksum) {
          throw InputError("{} fails its checksum", (snapshot / name).string());
        }
      }
      return manifest;
    }
  } catch (const std::exception& error) {
    throw DamagedSnapshot("{}", error.what());
  }
  throw InputError(
      "{} has format version {}, and this release reads only up to {}. Use the release that wrote it, or a later one.",
      snapshot.string(), dump_json(json["format_version"]), kSnapshotFormat);
}

}  // namespace stagecoach
