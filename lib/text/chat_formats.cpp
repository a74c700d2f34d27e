#include "text/chat_formats.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <initializer_list>

#include "base/strings.h"

namespace stagecoach {
namespace {

constexpr TurnMarkers kChatMl{"", "<|im_start|>", "\n", "<|im_end|>", "\n", false};
constexpr TurnMarkers kLlama3{
    "<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>\n\n", "<|eot_id|>", "", true};

constexpr std::array<ChatFormat, 7> kFormats{{
    {.name = "chatml", .markers = kChatMl},
    {.name = "smollm2",
     .markers = kChatMl,
     .default_system = "You are a helpful AI assistant named SmolLM, trained by Hugging Face"},
    {.name = "qwen2", .markers = kChatMl, .default_system = "You are a helpful assistant."},
    {.name = "qwen2.5",
     .markers = kChatMl,
     .default_system = "You are Qwen, created by Alibaba Cloud. You are a helpful assistant."},
    {.name = "qwen3", .markers = kChatMl, .reasoning = true},
    {.name = "llama3", .markers = kLlama3},
    // Llama 3.1's fixed date, which is also what Llama 3.2 writes when it has no clock.
    {.name = "llama3.1",
     .markers = kLlama3,
     .system_preamble = "Cutting Knowledge Date: December 2023\nToday Date: 26 Jul 2024\n\n"},
}};

constexpr std::string_view kFindLastQuestion = R"({%- set question = namespace(index=messages | length) %}
{%- for turn in messages %}
  {%- if turn.role == 'user' and not (turn.content.startswith('<tool_response>') and turn.content.endswith('</tool_response>')) %}
    {%- set question.index = loop.index0 %}
  {%- endif %}
{%- endfor %}
)";

constexpr std::string_view kPlaceReasoning = R"(  {%- if turn.role == 'assistant' %}
    {%- set parts = text.split('</think>') %}
    {%- set thought = parts[0].split('<think>')[-1].strip('\n') if parts | length > 1 else '' %}
    {%- set text = parts[-1].lstrip('\n') if parts | length > 1 else text %}
    {%- if loop.index0 > question.index and (loop.last or thought) %}
      {%- set text = '<think>\n' + thought + '\n</think>\n\n' + text.lstrip('\n') %}
    {%- endif %}
  {%- endif %}
)";

std::string quoted(std::string_view text) {
  std::string result = "'";
  for (const char c : text) result += c == '\n' ? "\\n" : std::string(1, c);
  return result + "'";
}

/// Whether every run of ASCII letters in `text` is one of the space-separated `words`.
bool has_only_words(std::string text, std::string_view words) {
  std::ranges::replace_if(
      text, [](char c) { return (c < 'a' || c > 'z') && (c < 'A' || c > 'Z'); }, ' ');
  const std::vector<std::string_view> allowed = split(words, ' ');
  const std::vector<std::string_view> found = split(text, ' ');
  return std::ranges::all_of(
      found, [&](std::string_view word) { return word.empty() || std::ranges::find(allowed, word) != allowed.end(); });
}

/// Publishers reformat their templates and revise the parts about tools, so a template is known by the phrases
/// that it writes. Those with no phrase of their own must have nothing but the words of a plain loop.
std::string_view name_of_template(std::string_view jinja) {
  std::string text;  // with line ends as a Jinja string spells them
  for (const char c : jinja) text += c == '\n' ? "\\n" : std::string(1, c);
  const auto has = [&](std::string_view phrase) { return text.find(phrase) != std::string::npos; };
  const auto writes = [&](std::string_view phrase) {
    return has(fmt::format("{}'", phrase)) || has(fmt::format("{}\"", phrase)) || has(fmt::format("{}<|", phrase));
  };
  const auto is_plain_loop = [&](std::string_view own_words) {
    return has_only_words(text, fmt::format("for in endfor if is not defined else endif set false n message messages "
                                            "role content assistant add generation prompt {}",
                                            own_words));
  };
  if (has(kChatMl.before_role) && has(kChatMl.end_of_turn) && !has("trim") && !has("bos_token")) {
    if (has("think")) return has("last_query_index") && has("enable_thinking") && !has("<|vision") ? "qwen3" : "";
    // From the last, as Qwen2.5's default system turn ends with Qwen2's.
    for (auto format = kFormats.rbegin(); format != kFormats.rend(); ++format) {
      const std::string_view system = format->default_system;
      for (const std::string_view before : {"system\\n", "'", "\""}) {
        if (!system.empty() && writes(fmt::format("{}{}", before, system))) return format->name;
      }
    }
    return is_plain_loop("im start end") ? "chatml" : "";
  }
  if (has(kLlama3.before_role) && has(kLlama3.end_of_turn) && has("trim") && has("bos_token") && !has("think")) {
    if (has("Cutting Knowledge Date: December 2023") && has("26 Jul 2024")) return "llama3.1";
    return is_plain_loop("loop index first bos token start end header eot id trim") ? "llama3" : "";
  }
  return "";
}

}  // namespace

std::span<const ChatFormat> chat_formats() { return kFormats; }

std::string to_jinja(const ChatFormat& format) {
  const TurnMarkers& markers = format.markers;
  const auto header = [&](std::string_view role) {
    return fmt::format("{} + {} + {}", quoted(markers.before_role), role, quoted(markers.after_role));
  };
  const std::string footer = quoted(fmt::format("{}{}", markers.end_of_turn, markers.after_turn));
  const auto output = [](std::string_view indent, const std::string& value) {
    return fmt::format("{}{{{{- {} }}}}\n", indent, value);
  };

  std::string jinja;
  if (!markers.start.empty()) jinja += output("", quoted(markers.start));
  if (const std::string system = fmt::format("{}{}", format.system_preamble, format.default_system); !system.empty()) {
    jinja += "{%- if messages[0].role != 'system' %}\n";
    jinja += output("  ", fmt::format("{} + {} + {}", header("'system'"), quoted(system), footer));
    jinja += "{%- endif %}\n";
  }
  if (format.reasoning) jinja += kFindLastQuestion;
  jinja += "{%- for turn in messages %}\n";
  jinja += markers.trims_content ? "  {%- set text = turn.content | trim %}\n" : "  {%- set text = turn.content %}\n";
  if (!format.system_preamble.empty()) {
    jinja += fmt::format("  {{%- set text = {} + text if loop.first and turn.role == 'system' else text %}}\n",
                         quoted(format.system_preamble));
  }
  if (format.reasoning) jinja += kPlaceReasoning;
  jinja += output("  ", fmt::format("{} + text + {}", header("turn.role"), footer));
  jinja += "{%- endfor %}\n{%- if add_generation_prompt %}\n";
  jinja += output("  ", header("'assistant'"));
  return jinja + "{%- endif %}";
}

const ChatFormat* recognise_chat_format(std::string_view jinja) {
  std::string text(trim(jinja));
  std::erase(text, '\r');
  for (const ChatFormat& format : kFormats) {
    if (text == to_jinja(format)) return &format;
  }
  const std::string_view name = name_of_template(text);
  for (const ChatFormat& format : kFormats) {
    if (format.name == name) return &format;
  }
  return nullptr;
}

}  // namespace stagecoach
