#include "data/records/turns.h"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "base/error.h"
#include "base/strings.h"
#include "text/value_json.h"

namespace stagecoach {
namespace {

constexpr std::array<std::pair<std::string_view, std::string_view>, 13> kRoleNames{{{"system", "system"},
                                                                                    {"developer", "system"},
                                                                                    {"user", "user"},
                                                                                    {"human", "user"},
                                                                                    {"assistant", "assistant"},
                                                                                    {"gpt", "assistant"},
                                                                                    {"model", "assistant"},
                                                                                    {"function_call", "assistant"},
                                                                                    {"tool", "tool"},
                                                                                    {"function", "tool"},
                                                                                    {"function_response", "tool"},
                                                                                    {"observation", "tool"},
                                                                                    {"ipython", "tool"}}};
constexpr std::array kReasoningKeys{"reasoning_content", "reasoning", "thinking"};
constexpr std::array kLackingKeys{"mask",   "train_detail", "training_detail", "loss_scale",
                                  "images", "audio",        "refusal"};
constexpr size_t kMostOtherKeys = 100;

const std::string& string_at(const Value& object, std::string_view key) {
  const Value& value = object[key];
  if (value.is_absent()) throw InputError("the key \"{}\" is missing.", key);
  if (!value.is_string()) throw InputError("\"{}\" must be a string, not {}.", key, value.type_name());
  return value.string();
}

std::string join_parts(const List& parts) {
  std::string text;
  for (const Value& part : parts) {
    if (!part.is_string() && !part["type"].is_absent() && part["type"] != Value("text")) {
      throw InputError("a part of \"content\" has the type {:.40}, and only \"text\" can be learnt.",
                       to_json(part["type"]));
    }
    text += part.is_string() ? part.string() : string_at(part, "text");
  }
  return text;
}

Value read_call(const Value& given) {
  const bool wrapped = given["function"].is_dict();
  Value function = wrapped ? without_nulls(given["function"]) : given;
  at_place("a tool call", [&] { string_at(function, "name"); });
  if (function["arguments"].is_absent()) function = function.with("arguments", Value(Dict{}));
  const Value call = wrapped ? given : Value(Dict{}).with("id", given["id"]);
  return call.with("type", "function").with("function", wrapped ? function : function.with("id", {}).with("type", {}));
}

void add_calls(const Value& given, std::string_view key, const Reading& reading, List& calls) {
  if (!given.truthy()) return;
  const Value unpacked = unpack_json(given, key, reading);
  for (const Value& call : unpacked.is_list() ? unpacked.list() : List{unpacked}) {
    calls.push_back(read_call(without_nulls(call)));
  }
}

bool is_learnt(const Value& turn, bool usually, const Reading& reading) {
  for (const char* key : reading.dialect->learning_keys()) {
    const Value& flag = turn[key];
    if (flag.is_absent()) continue;
    if (!flag.is_number() || (flag.number() != 0 && flag.number() != 1)) {
      throw InputError("\"{}\" is {:.40}, but a turn is learnt (1) or not (0).", key, to_json(flag));
    }
    if (flag.number() == 0) usually = false;
  }
  return usually;
}

void add_turn(const Value& turn, bool learnt, const Reading& reading, Chat& chat, std::set<std::string>& other_keys) {
  const bool share_gpt = turn["role"].is_absent() && !turn["from"].is_absent();
  const char* role_key = share_gpt ? "from" : "role";
  const char* content_key =
      turn["content"].is_absent() && (share_gpt || !turn["value"].is_absent()) ? "value" : "content";
  const std::string spelt = lower_case(string_at(turn, role_key));
  const auto* role = std::ranges::find(kRoleNames, spelt, [](const auto& names) { return names.first; });
  if (role == kRoleNames.end()) {
    throw InputError(R"("{}" is {:.40}. Use "system", "user", "assistant" or "tool".)", role_key,
                     to_json(turn[role_key]));
  }
  const bool assistant = role->second == "assistant";

  List calls;
  const bool is_call = spelt == "function_call";
  if (is_call) add_calls(turn[content_key], content_key, reading, calls);
  for (const char* key : {"tool_calls", "function_call"}) add_calls(turn[key], key, reading, calls);
  const auto* reasoning = std::ranges::find_if(kReasoningKeys, [&](const char* key) { return turn[key].truthy(); });
  if (!assistant && (!calls.empty() || reasoning != kReasoningKeys.end())) {
    throw InputError("only the assistant's turns may have \"{}\".", calls.empty() ? *reasoning : "tool_calls");
  }

  const Value& content = turn[content_key];
  const bool silent = is_call || (!calls.empty() && content.is_absent());
  const bool is_data = (assistant || role->second == "tool") && content.is_dict();
  Dict members{{"role", role->second},
               {"content", silent              ? ""
                           : is_data           ? to_json(content)
                           : content.is_list() ? join_parts(content.list())
                                               : string_at(turn, content_key)}};
  if (reasoning != kReasoningKeys.end()) members.emplace_back("reasoning_content", string_at(turn, *reasoning));
  if (!calls.empty()) members.emplace_back("tool_calls", Value(std::move(calls)));
  for (const auto& [key, value] : turn.dict()) {
    const std::string name = to_text(key);
    const auto among = [&](const auto& names) { return std::ranges::count(names, name) > 0; };
    if (among(kLackingKeys) && value.truthy()) {
      throw InputError(R"("{}" would change what is learnt, and is not supported. "weight": 0 leaves a turn out.)",
                       name);
    }
    if (among(kLackingKeys) || among(reading.dialect->learning_keys()) || among(kReasoningKeys)) continue;
    if (among(std::array{role_key, content_key, "tool_calls", "function_call"})) continue;
    members.emplace_back(key, value);
    if (other_keys.size() < kMostOtherKeys) other_keys.insert(name);
  }
  if (!assistant && is_learnt(turn, true, reading) && (turn["train"].truthy() || turn["training"].truthy())) {
    throw InputError(R"("train" or "training" is true for a {} turn, but only the assistant's are learnt.)",
                     role->second);
  }
  chat.turns.emplace_back(std::move(members));
  chat.learnt.push_back(assistant && is_learnt(turn, learnt, reading));
}

}  // namespace

bool is_turn(const Value& value) {
  const Value& role = value["role"].is_absent() ? value["from"] : value["role"];
  if (!role.is_string()) return false;
  const auto has = [&](const char* key) { return !value[key].is_absent(); };
  const std::string name = lower_case(role.string());
  if (name == "assistant" || (has("role") && has("content"))) return true;
  return std::ranges::any_of(kRoleNames, [&](const auto& names) { return names.first == name; }) &&
         std::ranges::any_of(std::array{"content", "value", "tool_calls", "function_call"}, has);
}

Value unpack_json(const Value& value, std::string_view key, const Reading& reading) {
  return value.is_string() ? reading.dialect->unpack(value.string(), fmt::format("\"{}\"", key)) : value;
}

void add_turns(const Value& turns, std::string_view key, Answers answers, const Reading& reading, Chat& chat,
               std::set<std::string>& other_keys) {
  if (!turns.is_list() || turns.list().empty()) {
    throw InputError(R"("{}" must be a list of one or more objects with "role" and "content".)", key);
  }
  size_t number = 0;
  for (const Value& turn : turns.list()) {
    ++number;
    try {
      if (!turn.is_dict()) {
        throw InputError(R"(must be an object with "role" and "content", not {}.)", turn.type_name());
      }
      // A table of chats fills each turn up with nulls, for the keys that only other turns have.
      add_turn(without_nulls(turn), answers == Answers::kLearnt, reading, chat, other_keys);
    } catch (const InputError& error) {
      throw InputError("item {} of \"{}\": {}", number, key, error.what());
    }
  }
}

Value read_tools(const Value& tools, std::string_view key, const Reading& reading) {
  const Value unpacked = unpack_json(tools, key, reading);
  List list;
  for (const Value& item : unpacked.is_list() ? unpacked.list() : List{unpacked}) {
    Value tool = without_nulls(unpack_json(item, key, reading));
    if (!tool.is_dict()) throw InputError("\"{}\" must be a list of objects.", key);
    if (tool["function"].is_dict()) tool = tool.with("function", without_nulls(tool["function"]));
    list.push_back(tool["function"].is_absent() ? Value(Dict{{"type", "function"}, {"function", tool}}) : tool);
  }
  return Value(std::move(list));
}

}  // namespace stagecoach
