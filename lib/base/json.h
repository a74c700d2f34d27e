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

/// Runs a parser of one's own over `text`, with the same limit and messages.
void parse_json_with(std::string_view text, std::string_view where, FunctionRef<void()> parse);

/// A file that holds one JSON object, in any encoding that `TextReader` reads.
Json read_json_object(const fs::path& path);

/// On one line unless `indent` is given. Bytes that are not UTF-8, as in some paths, become U+FFFD.
std::string dump_json(const Json& value, int indent = -1);

}  // namespace stagecoach
