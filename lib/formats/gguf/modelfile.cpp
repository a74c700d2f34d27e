#include "formats/gguf/modelfile.h"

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

std::optional<TurnFrames> find_frames(const ChatTemplate& chat, std::vector<std::string>& warnings) {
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
  const std::string_view unlike = !agrees(false, 3)  ? "several questions"
                                  : !agrees(true, 1) ? "a system turn"
                                  : !agrees(true, 3) ? "a system turn and several questions"
                                                     : "";
  if (!unlike.empty()) {
    warnings.push_back(fmt::format(
        "the Modelfile writes a chat with {} otherwise than the chat template, which only llama.cpp can run.", unlike));
  }
  if (chat.jinja().find("strftime_now") != std::string::npos) {
    warnings.emplace_back("the chat template writes the date, and the Modelfile will always write today's.");
  }
  return frames;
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

std::optional<std::string> modelfile_for(const std::string& file, const std::optional<ChatTemplate>& chat,
                                         const ServedVocabulary& vocabulary, std::vector<std::string>& warnings) {
  const std::optional<TurnFrames> frames = chat ? find_frames(*chat, warnings) : std::nullopt;
  if (chat && !frames) {
    warnings.emplace_back(
        "there is no Modelfile: the chat template changes or repeats a question, and Ollama's cannot.");
    return std::nullopt;
  }
  std::string text = fmt::format("FROM \"./{}\"\nTEMPLATE \"\"\"{}\"\"\"\n", file,
                                 frames ? go_template(*frames, vocabulary) : "{{ .Prompt }}");
  for (const std::string& stop : vocabulary.stops) {
    if (!stop.empty() && fits_in_modelfile(stop)) {
      text += fmt::format("PARAMETER stop \"{}\"\n", stop);
    } else {
      warnings.push_back(fmt::format("a Modelfile cannot spell the stop text {}.", go_string(stop)));
    }
  }
  return text + "# Ollama's own default would change even the greedy answers.\nPARAMETER repeat_penalty 1\n";
}

}  // namespace stagecoach
