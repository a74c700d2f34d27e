#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "base/file.h"

// Files that look inside a `Json` include <nlohmann/json.hpp> themselves: it is slow to compile.

namespace stagecoach {

using Json = nlohmann::json;

inline constexpr size_t kMostJsonDepth = 128;
inline constexpr size_t kMostJsonFileBytes = 256 * kMiB;

/// Broken or too deeply nested text is an `InputError` that starts with `where`, such as "data.jsonl, line 3".
Json parse_json(std::string_view text, std::string_view where);

/// Whether to build the value under `key` of an object, or with an empty key an item of a list. `depth` is 1 for those
/// directly inside the whole.
using JsonFilter = FunctionRef<bool(size_t depth, std::string_view key)>;

/// The same, but what is not `wanted` takes no memory: a member becomes null, or beyond the first few goes, and a list
/// keeps one null for all such items.
Json parse_json_parts(std::string_view text, std::string_view where, JsonFilter wanted);

/// A file that holds one JSON object, in any encoding that `TextReader` reads.
Json read_json_object(const fs::path& path);

/// On one line unless `indent` is given. Bytes that are not UTF-8, as in some paths, become U+FFFD.
std::string dump_json(const Json& value, int indent = -1);

}  // namespace stagecoach
