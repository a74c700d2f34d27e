#include "text/chat_template.h"

#include "base/error.h"
#include "base/strings.h"
#include "text/chat_formats.h"
#include "text/tokenizer_files.h"
#include "text/unicode.h"

namespace stagecoach {
namespace {

bool is_newline(Character character) { return character.code == '\n'; }

/// Jinja's `trim` is Python's, which counts the four ASCII separators as white space.
std::string_view jinja_trim(std::string_view text) {
  const auto strips = [](Character c) { return is_space(c) || (0x1c <= c.code && c.code <= 0x1f); };
  return strip_end(strip_start(text, strips), strips);
}

/// The index of the user's last turn, other than a tool's result; past the end if there is none.
size_t last_question(std::span<const Message> messages) {
  for (size_t index = messages.size(); index-- > 0;) {
    const auto& [role, content] = messages[index];
    const bool from_tool = content.starts_with("<tool_response>") && content.ends_with("</tool_response>");
    if (role == "user" && !from_tool) return index;
  }
  return messages.size();
}

/// Qwen3 drops the reasoning of earlier answers, and gives a chat's last turn a <think> block even if it is empty.
std::string place_reasoning(std::string_view content, bool after_last_question, bool last) {
  constexpr std::string_view kOpen = "<think>";
  constexpr std::string_view kClose = "</think>";
  std::string_view thought;
  if (const size_t close = content.find(kClose); close != std::string_view::npos) {
    thought = content.substr(0, close);
    if (const size_t open = thought.rfind(kOpen); open != std::string_view::npos) {
      thought.remove_prefix(open + kOpen.size());
    }
    thought = strip_end(strip_start(thought, is_newline), is_newline);
    content = strip_start(content.substr(content.rfind(kClose) + kClose.size()), is_newline);
  }
  if (!after_last_question || (!last && thought.empty())) return std::string(content);
  return fmt::format("{}\n{}\n{}\n\n{}", kOpen, thought, kClose, strip_start(content, is_newline));
}

std::string header(const TurnMarkers& markers, std::string_view role) {
  return fmt::format("{}{}{}", markers.before_role, role, markers.after_role);
}

}  // namespace

std::vector<std::string> chat_template_names() {
  std::vector<std::string> names;
  for (const ChatFormat& format : chat_formats()) names.emplace_back(format.name);
  return names;
}

ChatTemplate ChatTemplate::load(const fs::path& model_folder, std::string_view name) {
  const std::string known = join(chat_template_names(), ", ");
  if (!name.empty()) {
    for (const ChatFormat& format : chat_formats()) {
      if (format.name == lower_case(name)) return ChatTemplate(format);
    }
    throw InputError("--chat-template {} is not known. Use one of: {}.", name, known);
  }
  const std::optional<std::string> jinja = read_chat_template(model_folder);
  if (const ChatFormat* format = jinja ? recognise_chat_format(*jinja) : nullptr) return ChatTemplate(*format);
  throw InputError("{} has {}. Choose one with --chat-template: {}.",
                   model_folder.empty() ? "the model" : model_folder.string(),
                   jinja ? "a chat template that Stagecoach does not know" : "no chat template", known);
}

std::string_view ChatTemplate::name() const { return format_->name; }

std::string ChatTemplate::end_of_turn() const { return std::string(format_->markers.end_of_turn); }

std::string ChatTemplate::jinja() const { return to_jinja(*format_); }

std::vector<Exchange> ChatTemplate::exchanges(std::span<const Message> messages) const {
  const TurnMarkers& markers = format_->markers;
  std::vector<Exchange> result{{std::string(markers.start), ""}};
  const auto add_turn = [&](std::string_view role, std::string text) {
    text += markers.end_of_turn;
    result.back().context += header(markers, role);
    if (role == "assistant") {
      result.back().reply = std::move(text);
      result.emplace_back();
    } else {
      result.back().context += text;
    }
    result.back().context += markers.after_turn;
  };

  const std::string system = fmt::format("{}{}", format_->system_preamble, format_->default_system);
  if (!system.empty() && (messages.empty() || messages[0].role != "system")) add_turn("system", system);
  const size_t question = last_question(messages);
  for (size_t index = 0; index < messages.size(); ++index) {
    const auto& [role, content] = messages[index];
    std::string text(markers.trims_content ? jinja_trim(content) : content);
    if (index == 0 && role == "system") text.insert(0, format_->system_preamble);
    if (format_->reasoning && role == "assistant") {
      text = place_reasoning(text, index > question, index + 1 == messages.size());
    }
    add_turn(role, std::move(text));
  }
  return result;
}

std::string ChatTemplate::prompt(std::span<const Message> messages) const {
  std::string text;
  for (const Exchange& exchange : exchanges(messages)) text += exchange.context + exchange.reply;
  return text + header(format_->markers, "assistant");
}

}  // namespace stagecoach
