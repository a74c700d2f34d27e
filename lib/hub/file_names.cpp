#include "hub/file_names.h"

#include <algorithm>
#include <array>
#include <climits>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "base/json.h"
#include "base/strings.h"
#include "base/text_reader.h"

namespace stagecoach {

bool is_plain_file_name(std::string_view name) {
  if (name.empty() || name.size() > NAME_MAX || name == "." || name == "..") return false;
  return std::ranges::none_of(name, [](unsigned char c) { return c == '/' || c == '\\' || c < ' ' || c == 0x7f; });
}

std::span<const std::string_view> companion_files() {
  static constexpr std::string_view kNames[] = {"tokenizer.json",
                                                "tokenizer_config.json",
                                                "special_tokens_map.json",
                                                "added_tokens.json",
                                                "vocab.json",
                                                "merges.txt",
                                                "tokenizer.model",
                                                "chat_template.jinja",
                                                "generation_config.json",
                                                "vocab.txt",
                                                kModulesFile,
                                                kRecordFile};
  return kNames;
}

std::span<const std::string_view> processor_files() {
  static constexpr std::string_view kNames[] = {"preprocessor_config.json", "processor_config.json",
                                                "video_preprocessor_config.json"};
  return kNames;
}

std::vector<SentenceModule> sentence_modules_in(const fs::path& folder) {
  const std::optional<fs::path> path = file_in(folder, kModulesFile);
  if (!path) return {};
  const Json list = parse_json(read_text(*path, kMiB), path->string());
  std::vector<SentenceModule> modules;
  for (const Json& entry : list) {
    const auto text = [&](const char* key) {
      if (entry.contains(key) && entry[key].is_string()) return entry[key].get<std::string>();
      throw InputError("{} must list modules that each have a \"type\" and a \"path\".", path->string());
    };
    SentenceModule& module = modules.emplace_back(SentenceModule{text("type"), text("path")});
    if (module.type.starts_with("sentence_transformers.")) module.type.erase(0, module.type.rfind('.') + 1);
    if (!module.folder.empty() &&
        (!is_plain_file_name(module.folder) || module.folder.find(' ') != std::string::npos)) {
      throw InputError("{} puts a module in {:.100}, which is not a subfolder's name without spaces.", path->string(),
                       dump_json(module.folder));
    }
  }
  return modules;
}

std::vector<std::string> module_files_in(const fs::path& folder, bool with_weights) {
  if (!file_in(folder, kModulesFile)) return {};
  std::vector<std::string> names{std::string(kTransformerSettingsFile), std::string(kSentenceSettingsFile)};
  for (const auto& [type, place] : sentence_modules_in(folder)) {
    if (place.empty() || (type != "Pooling" && type != "Dense")) continue;
    names.push_back(fmt::format("{}/{}", place, kConfigFile));
    if (type == "Dense" && with_weights) names.push_back(fmt::format("{}/{}", place, kWeightsFile));
  }
  return names;
}

std::vector<fs::path> further_templates_in(const fs::path& folder) {
  std::vector<fs::path> names;
  if (file_in(folder, kProcessorTemplateFile)) names.emplace_back(kProcessorTemplateFile);
  std::error_code missing;
  for (const fs::path& path : fs::directory_iterator(file_in(folder, kNamedTemplatesFolder).value_or(""), missing)) {
    if (extension_of(path) == ".jinja") names.push_back(kNamedTemplatesFolder / path.filename());
  }
  return names;
}

bool is_model_file(const fs::path& folder, const fs::path& path) {
  if (folder.empty() || path.empty()) return false;
  std::vector<fs::path> names = further_templates_in(folder);
  names.insert(names.end(), {kConfigFile, kWeightsFile, kIndexFile, kAdapterConfigFile, kAdapterWeightsFile});
  names.insert(names.end(), companion_files().begin(), companion_files().end());
  names.insert(names.end(), processor_files().begin(), processor_files().end());
  std::ranges::copy(module_files_in(folder, true), std::back_inserter(names));
  std::error_code missing;
  for (const fs::path& entry : fs::directory_iterator(folder, missing)) {
    if (extension_of(entry) == ".safetensors") names.push_back(entry.filename());
  }
  return std::ranges::any_of(names, [&](const fs::path& name) {
    return resolved(folder / name) == resolved(path) || fs::equivalent(folder / name, path, missing);
  });
}

std::vector<std::string> shards_in(const fs::path& index) {
  constexpr size_t kLongestQuote = 100;
  const Json contents = read_json_object(index);
  const auto map = contents.find("weight_map");
  if (map == contents.end() || !map->is_object() || map->empty()) {
    throw InputError("{} names no shards: it needs a \"weight_map\" from tensors to files.", index.string());
  }
  std::set<std::string> shards;
  for (const Json& shard : *map) {
    const std::string name = shard.is_string() ? shard.get<std::string>() : "";
    if (!is_plain_file_name(name) || !name.ends_with(".safetensors")) {
      throw InputError("{} names the shard {}, which is not a .safetensors file in its own folder.", index.string(),
                       dump_json(shard).substr(0, kLongestQuote));
    }
    shards.insert(name);
  }
  return {shards.begin(), shards.end()};
}

std::optional<fs::path> other_weights_in(const fs::path& folder, const std::vector<fs::path>& data) {
  constexpr std::array kExtensions{".safetensors", ".pt",      ".pth",  ".ckpt",   ".gguf",
                                   ".h5",          ".msgpack", ".onnx", ".distcp", ".nemo"};
  std::set<fs::path> found;
  for (fs::recursive_directory_iterator entry(folder, fs::directory_options::skip_permission_denied), end; entry != end;
       ++entry) {
    const fs::path& path = entry->path();
    const std::string name = path.filename().string();
    // A run may have this folder for its --out.
    if (entry.depth() > 0 || name == "model" || name == "adapter" || name.starts_with('.')) {
      entry.disable_recursion_pending();
    }
    // Token files end in .bin too, and are often kept one folder down.
    const bool weights = std::ranges::count(kExtensions, extension_of(path)) > 0 || name.starts_with("pytorch_model") ||
                         (extension_of(path) == ".bin" && entry.depth() == 0);
    const auto is_this = [&](const fs::path& file) { return resolved(file) == resolved(path); };
    if (weights && std::ranges::none_of(data, is_this)) found.insert(path);
  }
  return found.empty() ? std::nullopt : std::optional(*found.begin());
}

std::string unwrapped_name(std::string_view name) {
  constexpr std::array kWrappers{"_orig_mod", "module", "_fsdp_wrapped_module", "_checkpoint_wrapped_module"};
  std::vector<std::string> parts;
  for (const std::string_view part : split(name, '.')) {
    if (std::ranges::count(kWrappers, part) == 0) parts.emplace_back(part);
  }
  return join(parts, ".");
}

}  // namespace stagecoach
