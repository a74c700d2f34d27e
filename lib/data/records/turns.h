// A record's turns, in OpenAI's or ShareGPT's spelling.
#pragma once

#include <set>
#include <string>
#include <string_view>

#include "data/reading.h"
#include "text/chat.h"

namespace stagecoach {

/// Whether the assistant's turns are targets, unless they say otherwise.
enum class Answers : std::uint8_t { kLearnt, kContext };

/// Whether it is meant as one. An answer may be data that has a key such as "role" or "from".
bool is_turn(const Value& value);

/// Adds the list `turns`, which a record has under `key`. The keys that only a template could give a meaning go with
/// their turns, and into `other_keys`.
void add_turns(const Value& turns, std::string_view key, Answers answers, const Reading& reading, Chat& chat,
               std::set<std::string>& other_keys);

/// `value`, or what it holds if it is a string of JSON or Python. That is how tables store lists and objects.
Value unpack_json(const Value& value, std::string_view key, const Reading& reading);

/// A list of tools, in the form that templates read.
Value read_tools(const Value& tools, std::string_view key, const Reading& reading);

}  // namespace stagecoach
