#include "text/framed_template.h"

#include <fmt/core.h>
#include <algorithm>

#include "base/strings.h"
#include "text/prompt_format.h"

namespace stagecoach {

namespace {

constexpr std::string_view kPreambleStart = "{#- Frames a question as this model was trained to be asked. #}\n";
// A statement, since every interpreter drops the line break after one.
constexpr std::string_view kPreambleEnd = "{%- set framing_ends = true %}\n";

/// Jinja that stays this value, on one line, whatever its text holds. It has only the escapes that llama.cpp reads.
std::string jinja_literal(const Value& value) {
  if (value.is_string()) {
    std::string text = replace_all(replace_all(value.string(), "\\", "\\\\"), "\"", "\\\"");
    return "\"" + replace_all(replace_all(text, "\n", "\\n"), "\r", "\\r") + "\"";
  }
  if (!value.is_list() && !value.is_dict()) return lower_case(to_repr(value));
  std::vector<std::string> items;
  if (value.is_list()) {
    std::ranges::transform(value.list(), std::back_inserter(items), jinja_literal);
    return "[" + join(items, ", ") + "]";
  }
  for (const auto& [key, member] : value.dict()) items.push_back(jinja_literal(key) + ": " + jinja_literal(member));
  return "{" + join(items, ", ") + " }";
}

bool is_identifier(std::string_view name) {
  const auto is_letter = [](char byte) { return byte == '_' || ('a' <= (byte | 0x20) && (byte | 0x20) <= 'z'); };
  return !name.empty() && is_letter(name[0]) &&
         std::ranges::all_of(name, [&](char byte) { return is_letter(byte) || ('0' <= byte && byte <= '9'); });
}

/// As `PromptFormat::wrap`, of the variable `question`.
std::string wrapped_question(const PromptFormat& format) {
  if (!format.wraps()) return "question";
  return fmt::format("(question if question.startswith({0}) and question.endswith({1}) else {0} + question + {1})",
                     jinja_literal(format.before()), jinja_literal(format.after()));
}

std::string wrapping_loop(const PromptFormat& format) {
  return replace_all(R"({%- set framed = namespace(turns=[]) %}
{%- for turn in messages %}
  {%- if turn.role == 'user' and turn.content is string %}
    {%- set question = turn.content %}
    {%- set framed.turns = framed.turns + [{'role': 'user', 'content': WRAPPED }] %}
  {%- elif turn.role == 'user' and turn.content and turn.content | length == 1 and turn.content[0].type == 'text' %}
    {%- set question = turn.content[0].text %}
    {%- set framed.turns = framed.turns + [{'role': 'user', 'content': [{'type': 'text', 'text': WRAPPED }] }] %}
  {%- else %}
    {%- set framed.turns = framed.turns + [turn] %}
  {%- endif %}
{%- endfor %}
{%- set messages = framed.turns %}
)",
                     "WRAPPED", wrapped_question(format));
}

/// Whether the template writes another prompt when it is told to think than when it is told nothing.
bool thinks_only_if_told(const ChatTemplate& chats) {
  Chat question;
  question.add("user", "Why?");
  const std::string usual = chats.prompt(question);
  question.variables = {{kThinkingVariable, true}};
  return chats.prompt(question) != usual;
}

}  // namespace

std::string framing_preamble(const ChatTemplate& chats, const Framing& framing, Arguments arguments) {
  if (framing.chat != true) return "";
  Dict variables = framing.template_arguments;
  if (arguments == Arguments::kForced && Value(variables)[kThinkingVariable].is_undefined() &&
      thinks_only_if_told(chats)) {
    variables.emplace_back(kThinkingVariable, false);
  }
  std::string jinja;
  for (const auto& [key, value] : variables) {
    const std::string& name = key.string();
    if (!is_identifier(name)) continue;
    const std::string unless_given =
        arguments == Arguments::kForced ? "" : fmt::format("{0} if {0} is defined else ", name);
    jinja += fmt::format("{{%- set {} = {}{} %}}\n", name, unless_given, jinja_literal(value));
  }
  if (const PromptFormat format(framing.prompt_format); format.wraps()) jinja += wrapping_loop(format);
  if (framing.system) {
    Chat start;
    start.add("system", *framing.system);
    jinja += fmt::format(
        "{{%- if messages and messages[0].role not in ['system', 'developer'] %}}\n"
        "  {{%- set messages = {} + messages %}}\n{{%- endif %}}\n",
        jinja_literal(Value(chats.adapt(start).turns)));
  }
  return jinja.empty() ? "" : fmt::format("{}{}{}", kPreambleStart, jinja, kPreambleEnd);
}

std::string plain_template(const Framing& framing) {
  return "{% for turn in messages %}{% set question = turn.content %}{{ " +
         wrapped_question(PromptFormat(framing.prompt_format)) +
         " if turn.role == 'user' else turn.content }}{% endfor %}";
}

std::string without_preamble(std::string jinja, const fs::path& folder) {
  if (!jinja.starts_with(kPreambleStart) || Framing::read(folder).task.empty()) return jinja;
  const size_t end = jinja.find(kPreambleEnd);
  return end == std::string::npos ? jinja : jinja.substr(end + kPreambleEnd.size());
}

}  // namespace stagecoach
