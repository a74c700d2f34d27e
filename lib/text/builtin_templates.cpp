#include "text/builtin_templates.h"

#include <algorithm>
#include <array>

#include "base/strings.h"

namespace stagecoach {
namespace {

constexpr std::string_view kChatMlTurn = R"(  {{- '<|im_start|>' + turn.role + '\n' }}
  {%- if turn.role == 'assistant' %}
    {%- generation %}{{ text + '<|im_end|>' }}{% endgeneration %}
  {%- else %}
    {{- text + '<|im_end|>' }}
  {%- endif %}
  {{- '\n' }}
{%- endfor %}
{%- if add_generation_prompt %}
  {{- '<|im_start|>assistant\n' }}
{%- endif %})";

constexpr std::string_view kPlainLoop = R"({%- for turn in messages %}
  {%- set text = turn.content %}
)";

/// Keeps reasoning only after the user's last turn, and gives the last answer a block for it even if it has none.
constexpr std::string_view kReasoningLoop = R"({%- set question = namespace(index=messages | length) %}
{%- for turn in messages %}
  {%- if turn.role == 'user' and not (turn.content.startswith('<tool_response>') and turn.content.endswith('</tool_response>')) %}
    {%- set question.index = loop.index0 %}
  {%- endif %}
{%- endfor %}
{%- for turn in messages %}
  {%- set text = turn.content %}
  {%- if turn.role == 'assistant' %}
    {%- set parts = text.split('</think>') %}
    {%- set thought = (parts[0].split('<think>')[-1] if parts | length > 1 else turn.reasoning_content or '').strip('\n') %}
    {%- set text = parts[-1].lstrip('\n') if parts | length > 1 else text %}
    {%- if loop.index0 > question.index and (loop.last or thought) %}
      {%- set text = '<think>\n' + thought + '\n</think>\n\n' + text.lstrip('\n') %}
    {%- endif %}
  {%- endif %}
)";

constexpr std::string_view kChatMlSystem = R"({%- if messages[0].role != 'system' %}
  {{- '<|im_start|>system\nSYSTEM<|im_end|>\n' }}
{%- endif %}
)";

constexpr std::string_view kLlama3 = R"({%- set preamble = 'SYSTEM' %}
{{- '<|begin_of_text|>' }}
{%- if preamble and messages[0].role != 'system' %}
  {{- '<|start_header_id|>system<|end_header_id|>\n\n' + preamble + '<|eot_id|>' }}
{%- endif %}
{%- for turn in messages %}
  {{- '<|start_header_id|>' + turn.role + '<|end_header_id|>\n\n' }}
  {%- if turn.role == 'assistant' %}
    {%- generation %}{{ turn.content | trim + '<|eot_id|>' }}{% endgeneration %}
  {%- else %}
    {{- (preamble if loop.first and turn.role == 'system' else '') + turn.content | trim + '<|eot_id|>' }}
  {%- endif %}
{%- endfor %}
{%- if add_generation_prompt %}
  {{- '<|start_header_id|>assistant<|end_header_id|>\n\n' }}
{%- endif %})";

struct Builtin {
  std::string_view name;
  std::array<std::string_view, 3> parts;
  /// What stands for SYSTEM.
  std::string_view system{};
};

constexpr std::array<Builtin, 7> kBuiltins{{
    {"chatml", {kPlainLoop, kChatMlTurn}},
    {"smollm2",
     {kChatMlSystem, kPlainLoop, kChatMlTurn},
     "You are a helpful AI assistant named SmolLM, trained by Hugging Face"},
    {"qwen2", {kChatMlSystem, kPlainLoop, kChatMlTurn}, "You are a helpful assistant."},
    {"qwen2.5",
     {kChatMlSystem, kPlainLoop, kChatMlTurn},
     "You are Qwen, created by Alibaba Cloud. You are a helpful assistant."},
    {"qwen3", {kReasoningLoop, kChatMlTurn}},
    {"llama3", {kLlama3}},
    {"llama3.1", {kLlama3}, R"(Cutting Knowledge Date: December 2023\nToday Date: 26 Jul 2024\n\n)"},
}};

}  // namespace

std::vector<std::string> chat_template_names() {
  std::vector<std::string> names;
  names.reserve(kBuiltins.size());
  for (const Builtin& builtin : kBuiltins) names.emplace_back(builtin.name);
  return names;
}

std::optional<std::string> builtin_template(std::string_view name) {
  const auto* found = std::ranges::find(kBuiltins, lower_case(name), &Builtin::name);
  if (found == kBuiltins.end()) return std::nullopt;
  return replace_all(join(std::vector<std::string>(found->parts.begin(), found->parts.end()), ""), "SYSTEM",
                     found->system);
}

}  // namespace stagecoach
