#include "model/files/file_names.h"

#include <algorithm>
#include <climits>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "base/json.h"

namespace stagecoach {

bool is_plain_file_name(std::string_view name) {
  if (name.empty() || name.size() > NAME_MAX || name == "." || name == "..") return false;
  return std::ranges::none_of(name, [](unsigned char c) { return c == '/' || c == '\\' || c < ' ' || c == 0x7f; });
}

std::span<const std::string_view> companion_files() {
  static constexpr std::string_view kNames[] = {
      "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json",     "vocab.json",
      "merges.txt",     "tokenizer.model",       "chat_template.jinja",     "generation_config.json"};
  return kNames;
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

}  // namespace stagecoach
