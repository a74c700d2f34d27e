#include "formats/gguf/modelfile.h"

#include "text/prompt_format.h"
#include "text/unicode.h"

namespace stagecoach {
namespace {

/// A Go string that stays text whatever it holds, in printable ASCII and with no quote inside.
std::string go_string(std::string_view text) {
  std::string quoted = "\"";
  while (!text.empty()) {
    const Character character = first_character(text);
    if (character.code == '\n') {
      quoted += "\\n";
    } else if (character.code >= ' ' && character.code <= '~' && character.code != '"' && character.code != '\\') {
      quoted += text[0];
    } else if (character.code < 0x80) {
      quoted += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    } else {
      quoted += fmt::format("\\U{:08x}", character.code);
    }
    text.remove_prefix(character.bytes);
  }
  return quoted + "\"";
}

/// Some turns, each with a text that no template writes of its own accord.
std::vector<Message> marked_turns(bool system, size_t questions) {
  std::vector<Message> turns;
  if (system) turns.push_back({"system", "zqSystem"});
  for (size_t index = 0; index < questions; ++index) {
    if (index > 0) turns.push_back({"assistant", fmt::format("zqAnswer{}", index)});
    turns.push_back({"user", fmt::format("zqQuestion{}", index)});
  }
  return turns;
}

/// What the template writes before, between and after the turns. Empty if it refuses them, or has them in another
/// order.
std::vector<std::string> texts_around(const ChatTemplate& chat, const std::vector<Message>& turns) {
  std::string rest;
  try {
    rest = chat.prompt(turns);
  } catch (const InputError&) {
    return {};
  }
  std::vector<std::string> texts;
  for (const Message& turn : turns) {
    const size_t at = rest.find(turn.content);
    if (at == std::string::npos) return {};
    texts.push_back(rest.substr(0, at));
    rest.erase(0, at + turn.content.size());
  }
  if (rest.find("zqQuestion") != std::string::npos) return {};
  texts.push_back(rest);
  return texts;
}

/// A chat is: (start | system_start SYSTEM system_end) QUESTION (before_answer ANSWER after_answer QUESTION)... prompt
struct TurnFrames {
  std::string start;
  std::string prompt;
  std::string system_start = start;
  std::string system_end = "\n\n";
  std::string before_answer = prompt;
  std::string after_answer = "\n" + start;

  std::vector<std::string> around(bool system, size_t questions) const {
    std::vector<std::string> texts = system ? std::vector{system_start, system_end} : std::vector{start};
    for (size_t index = 1; index < questions; ++index) texts.insert(texts.end(), {before_answer, after_answer});
    texts.push_back(prompt);
    return texts;
  }
};

/// Nothing if a Go template of that form would write some chat otherwise.
std::optional<TurnFrames> find_frames(const ChatTemplate& chat) {
  const std::vector<std::string> one = texts_around(chat, marked_turns(false, 1));
  if (one.empty()) return std::nullopt;
  TurnFrames frames{one[0], one[1]};
  if (const auto texts = texts_around(chat, marked_turns(true, 1)); !texts.empty()) {
    frames.system_start = texts[0];
    frames.system_end = texts[1];
  }
  if (const auto texts = texts_around(chat, marked_turns(false, 2)); !texts.empty()) {
    frames.before_answer = texts[1];
    frames.after_answer = texts[2];
  }
  const auto agrees = [&](bool system, size_t questions) {
    return frames.around(system, questions) == texts_around(chat, marked_turns(system, questions));
  };
  const bool dated = chat.jinja().find("strftime_now") != std::string::npos;
  return agrees(false, 3) && agrees(true, 1) && agrees(true, 3) && !dated ? std::optional(frames) : std::nullopt;
}

std::string go_template(TurnFrames frames, const ServedVocabulary& vocabulary) {
  for (std::string* text : {&frames.start, &frames.system_start}) {
    if (vocabulary.adds_bos && text->starts_with(vocabulary.bos)) text->erase(0, vocabulary.bos.size());
  }
  return fmt::format(
      R"({{{{- if .System }}}}{{{{ {} }}}}{{{{ .System }}}}{{{{ {} }}}}{{{{ else }}}}{{{{ {} }}}}{{{{ end }}}}
{{{{- $last := "system" }}}}
{{{{- range .Messages }}}}
{{{{- if eq .Role "assistant" }}}}{{{{ {} }}}}{{{{ .Content }}}}{{{{ $last = .Role }}}}
{{{{- else if ne .Role "system" }}}}
{{{{- if ne $last "system" }}}}{{{{ {} }}}}{{{{ end }}}}{{{{ .Content }}}}{{{{ $last = .Role }}}}
{{{{- end }}}}
{{{{- end }}}}
{{{{- if ne $last "assistant" }}}}{{{{ {} }}}}{{{{ end }}}})",
      go_string(frames.system_start), go_string(frames.system_end), go_string(frames.start),
      go_string(frames.before_answer), go_string(frames.after_answer), go_string(frames.prompt));
}

}  // namespace

bool fits_in_modelfile(std::string_view text) {
  while (!text.empty()) {
    const Character character = first_character(text);
    const bool blank = is_invisible(character) || (is_space(character) && character.code != ' ');
    if (!character.valid() || character.code == '"' || (blank && character.code != '\n')) return false;
    text.remove_prefix(character.bytes);
  }
  return true;
}

std::string modelfile_for(const std::string& file, const TextSource& source, const ServedVocabulary& vocabulary,
                          std::map<std::string, double> sampling, std::vector<std::string>& warnings) {
  std::string text = fmt::format("FROM \"./{}\"\n", file);
  const auto add_template = [&](const std::string& go) { text += fmt::format("TEMPLATE \"\"\"{}\"\"\"\n", go); };
  const PromptFormat format(source.framing.prompt_format);
  if (!source.chat) {
    add_template(format.wraps() ? fmt::format("{{{{ {} }}}}{{{{ .Prompt }}}}{{{{ {} }}}}", go_string(format.before()),
                                              go_string(format.after()))
                                : "{{ .Prompt }}");
  } else if (const std::optional<TurnFrames> frames = find_frames(*source.chat)) {
    add_template(go_template(*frames, vocabulary));
  } else {
    text += "# Only the GGUF file's own Jinja writes this model's chats.\nREQUIRES 0.30.0\n";
    warnings.emplace_back("the Modelfile needs Ollama 0.30 or later, which runs the chat template's Jinja.");
  }
  for (const std::string& stop : vocabulary.stops) {
    if (!stop.empty() && fits_in_modelfile(stop)) {
      text += fmt::format("PARAMETER stop \"{}\"\n", stop);
    } else {
      warnings.push_back(fmt::format("a Modelfile cannot spell the stop text {}.", go_string(stop)));
    }
  }
  // Ollama's own default would change even the greedy answers.
  sampling.try_emplace("penalty_repeat", 1);
  for (const auto& [name, value] : sampling) {
    text += fmt::format("PARAMETER {} {}\n",
                        name == "temp"             ? "temperature"
                        : name == "penalty_repeat" ? "repeat_penalty"
                                                   : name,
                        value);
  }
  return text;
}

}  // namespace stagecoach
