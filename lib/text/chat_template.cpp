#include "text/chat_template.h"

#include <algorithm>

#include "base/error.h"
#include "base/strings.h"
#include "base/text_reader.h"
#include "base/units.h"
#include "text/chat_targets.h"
#include "text/framed_template.h"
#include "text/tokenizer_files.h"
#include "text/unicode.h"
#include "text/value_json.h"

namespace stagecoach {
namespace {

Dict special_variables(const fs::path& model_folder) {
  Dict variables;
  for (const auto& [name, text] : read_special_tokens(model_folder)) variables.emplace_back(name, text);
  return variables;
}

/// What is learnt after `prompt`, for a turn that the template writes as `written` and that has `reasoning`.
std::string fit_to_prompt(std::string_view prompt, std::string_view written, std::string_view reasoning,
                          const ReasoningMarks& marks) {
  if (marks.closed_after(prompt)) {
    return std::string(marks.closes(written) ? marks.split(written, true).answer : written);
  }
  const bool open = marks.open_after(prompt);
  const bool has_block = marks.closes(written);
  const bool opens_again = strip_spaces(written).starts_with(strip_spaces(marks.opening));
  const bool lacks_reasoning = find_text(written, reasoning) == std::string_view::npos;
  if (!lacks_reasoning && (!open || (has_block && !opens_again))) return std::string(written);
  return fmt::format("{}{}{}{}", open ? "" : marks.opening, reasoning, marks.closing,
                     has_block ? marks.split(written, true).answer : strip_start(written, is_python_space));
}

std::vector<std::string> find_altered(const Chat& chat, std::string_view text) {
  std::vector<std::string> altered;
  size_t from = 0;
  const auto shows = [&](std::string_view words) {
    const size_t at = find_text(text, words, from);
    if (at != std::string_view::npos) from = at;
    return at != std::string_view::npos || find_text(text, words) != std::string_view::npos;
  };
  for (const Value& turn : chat.turns) {
    for (const char* key : {"reasoning_content", "content"}) {
      const std::string_view words = turn[key].is_string() ? strip_spaces(turn[key].string()) : "";
      if (words.empty() || shows(words)) continue;
      const std::string quoted = to_json(words);
      if (shows(std::string_view(quoted).substr(1, quoted.size() - 2))) continue;
      altered.push_back(fmt::format("the \"{}\" of some {} turns", key, turn["role"].string()));
    }
  }
  return altered;
}

}  // namespace

class ChatTemplate::Program {
 public:
  Program(std::string name, std::string source, Dict special_tokens, std::time_t clock, bool needs_tools = false)
      : name_(std::move(name)),
        source_(std::move(source)),
        template_(at_place(place(), [&] { return jinja::Template(source_); })),
        special_tokens_(std::move(special_tokens)),
        clock_(clock),
        capabilities_([&](const Chat& chat, bool prompts) { return render(chat, prompts).text; }, needs_tools) {}

  const std::string& name() const { return name_; }
  const std::string& source() const { return source_; }
  const TemplateCapabilities& capabilities() const { return capabilities_; }

  jinja::Rendering render(const Chat& chat, bool prompts) const {
    // A later one replaces an earlier one of the same name.
    Dict variables = special_tokens_;
    variables.emplace_back("documents", nullptr);
    std::ranges::copy(chat.variables, std::back_inserter(variables));
    variables.emplace_back("messages", Value(chat.turns));
    variables.emplace_back("tools", chat.tools.truthy() ? chat.tools : nullptr);
    variables.emplace_back("add_generation_prompt", prompts);
    return at_place(place(), [&] { return template_.render(variables, clock_); });
  }

 private:
  std::string place() const { return "the " + name_ + " chat template"; }

  std::string name_;
  std::string source_;
  jinja::Template template_;
  Dict special_tokens_;
  std::time_t clock_;
  TemplateCapabilities capabilities_;
};

std::time_t local_clock() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  return timegm(localtime_r(&now, &parts));
}

ChatTemplate ChatTemplate::load(const fs::path& model_folder, std::string_view name, std::time_t clock) {
  const std::string choices = join(chat_template_names(), ", ") + ", or a FILE.jinja";
  std::optional<std::string> source = name.empty() ? read_chat_template(model_folder) : builtin_template(name);
  if (!source && name.empty()) {
    throw MissingFile(model_folder / "chat_template.jinja",
                      fmt::format("{} has no chat template. Choose one with --chat-template: {}.",
                                  model_folder.empty() ? "the model" : model_folder.string(), choices));
  }
  if (!source && !is_there(name)) throw InputError("--chat-template {} is not known. Use one of: {}.", name, choices);
  const std::string title = name.empty() ? "model's own" : source ? lower_case(name) : std::string(name);

  const Dict special_tokens = special_variables(model_folder);
  ChatTemplate chats;
  chats.usual_ = std::make_shared<Program>(
      title, source ? *source : without_preamble(read_text(name, jinja::kMostSourceBytes), folder_of(name)),
      special_tokens, clock);
  if (const auto other = name.empty() ? read_chat_template(model_folder, "tool_use") : std::nullopt) {
    chats.for_tools_ = std::make_shared<Program>("model's tool_use", *other, special_tokens, clock, true);
  }
  return chats;
}

ChatTemplate ChatTemplate::of(std::string jinja, const fs::path& model_folder) {
  ChatTemplate chats;
  chats.usual_ =
      std::make_shared<Program>("model's own", std::move(jinja), special_variables(model_folder), local_clock());
  return chats;
}

const std::string& ChatTemplate::name() const { return usual_->name(); }
const std::string& ChatTemplate::jinja() const { return usual_->source(); }
std::string ChatTemplate::end_of_turn() const { return std::string(strip_spaces(usual_->capabilities().end_of_chat)); }

std::string ChatTemplate::prompt(const Chat& chat) const {
  const Program& program = program_for(chat);
  return program.render(program.capabilities().adapt(chat), true).text + program.capabilities().unprompted_header;
}

std::string ChatTemplate::prompt(std::span<const Message> messages) const {
  Chat chat;
  for (const auto& [role, content] : messages) chat.add(role, content);
  return prompt(chat);
}

Chat ChatTemplate::adapt(const Chat& chat) const { return program_for(chat).capabilities().adapt(chat); }

WrittenChat ChatTemplate::write(const Chat& chat, const Chat& adapted, EdgeRule edges) const {
  const Program& program = program_for(chat);

  const jinja::Rendering whole = program.render(adapted, false);
  const auto write_part = [&](const Chat& part, bool prompts) { return program.render(part, prompts).text; };
  return {whole.text, find_targets(adapted, whole, program.capabilities(), write_part, edges),
          find_altered(chat, whole.text)};
}

const ReasoningMarks& ChatTemplate::reasoning_marks() const { return usual_->capabilities().reasoning; }

bool ChatTemplate::knows_reasoning() const {
  const TemplateCapabilities& capabilities = usual_->capabilities();
  return !capabilities.reasoning_key.empty() || capabilities.opens_reasoning || capabilities.skips_reasoning;
}

std::string_view ChatTemplate::reasoning_of(const Value& turn) const {
  if (turn["reasoning_content"].truthy()) return strip_spaces(turn["reasoning_content"].string());
  const std::string& content = turn["content"].string();
  if (!reasoning_marks().closes(content)) return "";
  return reasoning_marks().split(content, usual_->capabilities().opens_reasoning).reasoning;
}

std::string_view ChatTemplate::answer_of(const Value& turn) const {
  const std::string& content = turn["content"].string();
  return reasoning_marks().closes(content)
             ? reasoning_marks().split(content, usual_->capabilities().opens_reasoning).answer
             : content;
}

void ChatTemplate::allow_reasoning(Chat& chat) const {
  if (!usual_->capabilities().skips_reasoning || !Value(chat.variables)[kThinkingVariable].is_undefined()) return;
  const auto reasons = [&](const Value& turn) { return is_assistant(turn) && !reasoning_of(turn).empty(); };
  if (std::ranges::any_of(chat.turns, reasons)) chat.variables.emplace_back(kThinkingVariable, true);
}

WrittenAnswer ChatTemplate::write_last(const Chat& chat, Chat adapted) const {
  const Program& program = program_for(chat);
  const TemplateCapabilities& capabilities = program.capabilities();
  const auto write_part = [&](const Chat& part, bool prompts) { return program.render(part, prompts).text; };
  const size_t index = adapted.turns.size() - 1;
  std::fill_n(adapted.learnt.begin(), index, false);

  std::string text = write_part(adapted.first(index), true) + capabilities.unprompted_header;
  jinja::Rendering whole = program.render(adapted, false);
  const std::vector<Range> found = find_targets(adapted, whole, capabilities, write_part, edges_as_found);
  if (found.empty()) return {};

  Range own{text.size(), std::max(text.size(), found.back().end)};
  if (!whole.text.starts_with(text)) {
    // A template's own marks may take in the turn's header, which the prompt has.
    whole.generated.clear();
    const std::vector<Range> unmarked = find_targets(adapted, whole, capabilities, write_part, edges_as_found);
    own = {std::min((unmarked.empty() ? found : unmarked).front().begin, found.back().end), found.back().end};
  }
  const size_t start = text.size();
  text += fit_to_prompt(text, std::string_view(whole.text).substr(own.begin, own.size()),
                        reasoning_of(chat.turns[index]), capabilities.reasoning);
  return {text + whole.text.substr(own.end), {start, text.size()}};
}

void ChatTemplate::write_answers(const Chat& chat, FunctionRef<void(WrittenAnswer)> visit) const {
  auto left = static_cast<size_t>(std::ranges::count(chat.learnt, true));
  if (left > kMostAnswersInChat) {
    throw InputError("the chat has {} to learn, over the limit of {}. Split it into several.", plural(left, "answer"),
                     format_count(kMostAnswersInChat));
  }
  const Chat adapted = adapt(chat);
  const Program& program = program_for(chat);
  const TemplateCapabilities& capabilities = program.capabilities();
  // Each learnt turn is looked for in its own text, and the other turns in the last answer's.
  Chat others;
  for (size_t index = 0; left > 0; ++index) {
    if (!chat.learnt[index]) {
      others.turns.push_back(chat.turns[index]);
      continue;
    }
    WrittenAnswer answer;
    try {
      answer = write_last(chat, adapted.first(index + 1));
    } catch (const InputError&) {
      // No server could be asked for this turn, such as a greeting before any question. It is learnt where it stands.
      Chat only = adapted;
      only.learnt.assign(chat.turns.size(), false);
      only.learnt[index] = true;
      WrittenChat whole = write(chat, only, edges_as_found);
      if (!whole.targets.empty()) {
        answer = {std::move(whole.text), {whole.targets.front().begin, whole.targets.back().end}};
      }
    }

    const bool last_turn = index + 1 == chat.turns.size();
    if (!last_turn) answer.text.resize(answer.target.end);
    // Some templates end a turn only with the marker that starts the next.
    if (!last_turn && capabilities.end_of_chat.empty() && chat.turns[index + 1]["role"] == Value("user") &&
        !answer.text.ends_with(capabilities.end_of_turn)) {
      answer.target.end = answer.text.append(capabilities.end_of_turn).size();
    }
    Chat shown = --left == 0 ? others : Chat();
    shown.turns.push_back(chat.turns[index]);
    answer.altered = find_altered(shown, answer.text);
    if (left == 0 && !last_turn) {
      std::string whole = program.render(adapted, false).text;
      if (whole.starts_with(answer.text)) answer.text = std::move(whole);
    }
    if (answer.target.size() > 0) visit(std::move(answer));
  }
}

}  // namespace stagecoach
