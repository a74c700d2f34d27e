#include "text/template_capabilities.h"

#include <algorithm>

#include "base/error.h"
#include "text/unicode.h"
#include "text/value_json.h"

namespace stagecoach {
namespace {

// No template writes these of its own accord.
constexpr std::string_view kQuestion = "zqQuestion";
constexpr std::string_view kAnswer = "zqAnswer";
constexpr std::string_view kThought = "zqThought";
constexpr std::string_view kArgument = "zqArgument";
constexpr std::string_view kTools =
    R"([{"type": "function", "function": {"name": "zqTool", "description": "zqPurpose", "parameters":
    {"type": "object", "properties": {"at": {"type": "string", "description": "Where"}}, "required": ["at"]}}}])";
constexpr std::string_view kArgumentText = R"({"at":  "zqArgument"})";

bool holds(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

std::string_view after(std::string_view text, std::string_view part) {
  return holds(text, part) ? text.substr(text.rfind(part) + part.size()) : "";
}

Value as_parts(const Value& content) { return Value(List{Value(Dict{{"type", "text"}, {"text", content}})}); }

Chat one_exchange() {
  Chat chat;
  chat.add("user", kQuestion);
  chat.add("assistant", kAnswer);
  return chat;
}

Chat one_call(const Value& arguments) {
  Chat chat = one_exchange();
  const Value function(Dict{{"name", "zqTool"}, {"arguments", arguments}});
  const Value call(Dict{{"id", "a1b2c3d4e"}, {"type", "function"}, {"function", function}});
  chat.turns[1] = chat.turns[1].with("content", "").with("tool_calls", Value(List{call}));
  chat.tools = parse_value(kTools, "the probe");
  return chat;
}

std::string_view without_end_spaces(std::string_view text) { return strip_end(text, is_python_space); }

}  // namespace

size_t shared_start(std::string_view a, std::string_view b) {
  constexpr size_t kLongestMarker = 40;
  const auto length = static_cast<size_t>(std::ranges::mismatch(a, b).in1 - a.begin());
  if (length == a.size() || length == b.size()) return length;
  const size_t last = a.substr(0, length).find_last_of("<>\n");
  const bool in_marker = last != std::string_view::npos && a[last] == '<' && length - last < kLongestMarker;
  return in_marker ? last : character_start(a, length);
}

TemplateCapabilities::TemplateCapabilities(ChatWriter write, bool needs_tools) {
  const auto attempt = [&](Chat chat, bool prompts) -> std::string {
    if (needs_tools) chat.tools = parse_value(kTools, "the probe");
    for (Value& turn : chat.turns) turn = wants_parts ? turn.with("content", as_parts(turn["content"])) : turn;
    try {
      return write(chat, prompts);
    } catch (const InputError&) {
      return "";
    }
  };
  for (const bool parts : {false, true}) {
    wants_parts = parts;
    const std::string text = attempt(one_exchange(), false);
    if (!holds(text, kQuestion) || !holds(text, kAnswer)) continue;
    find_endings(attempt);
    find_tools_and_reasoning(attempt);
    find_reasoning_marks(attempt);
    return;
  }
  // Its own error, on a real chat, says most.
  wants_parts = false;
}

void TemplateCapabilities::find_endings(ChatWriter write) {
  Chat chat = one_exchange();
  const std::string alone = write(chat, false);
  chat.add("user", "zqNext");
  const std::string followed = write(chat, false);
  const std::string_view last = after(alone, kAnswer);
  const std::string_view gap = after(std::string_view(followed).substr(0, followed.rfind("zqNext")), kAnswer);

  const std::string_view shared = followed.empty() ? last : last.substr(0, shared_start(last, gap));
  end_of_turn = without_end_spaces(shared).empty() ? shared : without_end_spaces(shared);
  end_of_chat = end_of_turn.empty() ? without_end_spaces(last) : end_of_turn;
  // Some end a turn only with the marker that starts the next.
  if (end_of_turn.empty() && strip_spaces(gap).starts_with('<')) end_of_turn = gap.substr(0, gap.find('>') + 1);

  const std::string asked = write(chat.first(1), true);
  if (asked == write(chat.first(1), false) && alone.starts_with(asked) && !asked.empty()) {
    const std::string header =
        alone.substr(asked.size(), alone.rfind(kAnswer) - std::min(asked.size(), alone.rfind(kAnswer)));
    unprompted_header = strip_spaces(header).empty() ? "" : header;
  }
}

void TemplateCapabilities::find_tools_and_reasoning(ChatWriter write) {
  Chat offered = one_exchange();
  offered.tools = parse_value(kTools, "the probe");
  writes_tools = holds(write(offered, false), "zqPurpose");

  const Value object = parse_value(kArgumentText, "the probe");
  const std::string with_object = write(one_call(object), false);
  const std::string with_text = write(one_call(kArgumentText), false);
  takes_argument_object = holds(with_object, kArgument);
  takes_argument_text = holds(with_text, kArgumentText);
  const std::string_view ending = without_end_spaces(after(takes_argument_object ? with_object : with_text, kArgument));
  if ((end_of_turn.empty() || !holds(ending, end_of_turn)) && ending.ends_with('>') && holds(ending, "<")) {
    end_of_call = ending.substr(ending.rfind('<'));
  }

  for (const char* key : {"reasoning_content", "thinking", "reasoning"}) {
    for (Chat chat : {one_exchange(), one_call(takes_argument_object ? object : kArgumentText)}) {
      chat.turns[1] = chat.turns[1].with(key, kThought);
      if (reasoning_key.empty() && holds(write(chat, false), kThought)) reasoning_key = key;
    }
  }
  if (!reasoning_key.empty()) return;
  Chat told = one_exchange();
  told.turns[1] = told.turns[1].with("reasoning_content", kThought);
  told.variables = {{kThinkingVariable, true}};
  if (holds(write(told, false), kThought)) reasoning_key = "reasoning_content";
}

void TemplateCapabilities::find_reasoning_marks(ChatWriter write) {
  Chat chat = one_exchange();
  const std::string prompt = write(chat.first(1), true) + unprompted_header;
  if (const std::string plain = write(chat, false); plain.starts_with(prompt) && holds(plain, kAnswer)) {
    reasoning.plain_start = plain.substr(0, plain.rfind(kAnswer)).substr(std::min(prompt.size(), plain.rfind(kAnswer)));
  }

  if (!reasoning_key.empty()) chat.turns[1] = chat.turns[1].with(reasoning_key, kThought);
  // Some write the reasoning only if they are told to think.
  for (const Dict& variables : {Dict{}, Dict{{kThinkingVariable, true}}}) {
    chat.variables = variables;
    const std::string text = write(chat, false);
    const std::string_view before = std::string_view(text).substr(0, text.find(kThought));
    const std::string_view rest = after(text, kThought);
    const std::string_view closing = rest.substr(0, rest.find(kAnswer));
    if (!holds(rest, kAnswer) || strip_spaces(closing).empty()) continue;

    std::string_view opening = before.substr(shared_start(before, write(chat.first(1), true)));
    if (strip_spaces(opening).empty()) opening = before.substr(std::min(before.find_last_of("<["), before.size()));
    if (strip_spaces(opening).empty()) continue;
    reasoning.opening = opening;
    reasoning.closing = closing;
    break;
  }
  opens_reasoning = reasoning.open_after(prompt);
  skips_reasoning = reasoning.closed_after(prompt);
}

Value TemplateCapabilities::adapt_call(const Value& call) const {
  const Value& function = call["function"];
  const Value& arguments = function["arguments"];
  if (arguments.is_string() ? takes_argument_text : takes_argument_object) return call;
  const Value other =
      arguments.is_string() ? parse_value(arguments.string(), "a tool call's \"arguments\"") : to_json(arguments);
  return call.with("function", function.with("arguments", other));
}

Chat TemplateCapabilities::adapt(Chat chat) const {
  const auto refuse = [](std::string_view keys) {
    throw InputError(
        "the chat template does not write {}. Choose one that does with --chat-template FILE.jinja, or "
        "write that into the \"content\".",
        keys);
  };
  for (Value& turn : chat.turns) {
    if (const Value calls = turn["tool_calls"]; calls.truthy()) {
      if (!takes_argument_object && !takes_argument_text) refuse(R"("tool_calls" or a "function_call")");
      List adapted;
      for (const Value& call : calls.list()) {
        adapted.push_back(adapt_call(call));
      }
      turn = turn.with("tool_calls", Value(std::move(adapted)));
    }
    if (const Value thought = turn["reasoning_content"]; thought.truthy()) {
      if (reasoning_key.empty() && !opens_reasoning) refuse(R"("reasoning_content", "reasoning" or "thinking")");
      turn = turn.with("reasoning_content", {});
      // Without a key, it follows the prompt that opens it, and is in no later prompt.
      if (!reasoning_key.empty()) turn = turn.with(reasoning_key, thought);
    }
    if (wants_parts) turn = turn.with("content", as_parts(turn["content"]));
  }
  if (chat.tools.truthy() && !writes_tools) refuse(R"("tools")");
  return chat;
}

}  // namespace stagecoach
