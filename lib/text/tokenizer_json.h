#pragma once

#include <nlohmann/json.hpp>

#include "base/json.h"
#include "text/added_tokens.h"
#include "text/vocabulary.h"

// What the readers of a tokenizer's files share.

namespace stagecoach::tokenizer_json {

/// Null if `object` is not an object or lacks the key.
inline const Json& member(const Json& object, const char* key) {
  static const Json kAbsent;
  return object.contains(key) ? object[key] : kAbsent;
}

inline std::string text_of(const Json& object, const char* key) {
  const Json& value = member(object, key);
  return value.is_null() ? "" : value.get<std::string>();
}

inline bool flag_of(const Json& object, const char* key, bool absent = false) {
  const Json& value = member(object, key);
  return value.is_null() ? absent : value.get<bool>();
}

inline std::optional<bool> flag_if_any(const Json& object, const char* key) {
  return member(object, key).is_null() ? std::nullopt : std::optional(flag_of(object, key));
}

inline bool is_id(const Json& value) { return value.is_number_unsigned() && value.get<size_t>() < kMostTokenizerIds; }

inline AddedToken added_token(const Json& token, Token id) {
  return {.text = token.at("content").get<std::string>(),
          .id = id,
          .lstrip = flag_of(token, "lstrip"),
          .rstrip = flag_of(token, "rstrip"),
          .single_word = flag_of(token, "single_word"),
          .normalized = flag_of(token, "normalized", !flag_of(token, "special")),
          .special = flag_of(token, "special")};
}

}  // namespace stagecoach::tokenizer_json
