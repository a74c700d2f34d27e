#include "data/records/record_parser.h"

#include "base/error.h"
#include "base/strings.h"
#include "base/units.h"
#include "data/records/turns.h"
#include "text/value_json.h"

namespace stagecoach {
namespace {

constexpr std::string_view kColumnsRemedy =
    "Say which is which, as in --columns prompt=NAME,completion=NAME or --columns text=NAME. --prompt-format makes a "
    "prompt of several.";

[[noreturn]] void refuse_key(std::string_view key) {
  throw InputError(
      "\"{0}\" would change what is learnt, and is not supported. Remove those records, or add --ignore {0} to train "
      "without the key.",
      key);
}

}  // namespace

RecordParser::RecordParser(const fs::path& path, Reading reading, DataWarnings& warnings)
    : path_(path),
      reading_(std::move(reading)),
      warnings_(warnings),
      columns_(reading_),
      records_(reading_.dialect->open_records({path, reading_, columns_, warnings})),
      question_format_(reading_.question_format()) {
  require_system_text(reading_);
  if (question_format_.columns().size() > 1) {
    warnings.add(
        fmt::format("the model was trained with --prompt-format {:.200}, but the prompts of {} are not made so.",
                    shell_quote(reading_.remembered.prompt_format), path.string()));
  }
}

std::optional<ParsedRecord> RecordParser::read() {
  for (bool skipped = false;; skipped = true) {
    const bool more = records_->read(record_);
    if (!more && skipped && !has_read_) {
      throw InputError("every answer in {} is empty or was cut short. Generate them again with a larger --max-tokens.",
                       path_.string());
    }
    if (!more) return std::nullopt;
    if (!skips_generated()) break;
  }
  has_read_ = true;
  return at_place(record_.place, [&] {
    ParsedRecord parsed{record_.place, {}, record_.fields.bytes()};
    presumed_chat_ = false;
    if (holds_generated()) {
      parsed.content = generated();
    } else if (!holds_preference() && worse_answer_key().empty()) {
      parsed.content = content();
    } else {
      auto [chosen, rejected] = holds_preference() ? preference() : with_worse_answer();
      parsed.content = std::move(chosen);
      wrap_questions(parsed.rejected.emplace(std::move(rejected)));
    }
    wrap_questions(parsed.content);
    parsed.presumed_chat = presumed_chat_;
    return parsed;
  });
}

bool RecordParser::left_open(const std::string& role) const {
  return reading_.asking && !has(role) && (!columns_.is_mapped(role) || columns_.was_seen(columns_.name_of(role)));
}

/// An empty cell is how a table leaves a value out.
bool RecordParser::has(const std::string& role) const {
  const Value& value = columns_.find(record_, columns_.name_of(role));
  return !value.is_absent() && !(record_.cells && value == Value(""));
}

Value RecordParser::take(const std::string& role) {
  const std::string name = columns_.name_of(role);
  columns_.use(name);
  return columns_.find(record_, name);
}

void RecordParser::refuse_missing(const std::string& name) const {
  if (columns_.was_seen(name)) {
    if (record_.cells && columns_.find(record_, name).is_string()) {
      throw InputError("the cell of \"{}\" is empty. Fill it, or remove the row.", name);
    }
    throw InputError("the key \"{}\" is missing, or has no value. Give it one, or remove the record.", name);
  }
  throw InputError("the key \"{}\" is missing. The file has {}. {}", name, columns_.all(), kColumnsRemedy);
}

std::string RecordParser::take_text(const std::string& role) {
  const std::string name = columns_.is_mapped(role) ? columns_.name_of(role) : role;
  if (!has(role)) refuse_missing(name);
  const Value& value = take(role);
  if (value.is_string()) return value.string();
  // A column of labels is often numbers.
  if (value.is_number() && columns_.is_mapped(role)) return to_json(value);
  const bool by_columns = value.is_dict() && !value["0"].is_undefined();
  throw InputError("\"{}\" must be a string, not {}.{}", name, value.type_name(),
                   by_columns ? " If pandas wrote the file, give `to_json` orient=\"records\"." : "");
}

std::string RecordParser::take_answer(const std::string& role) {
  const Value value = take(role);
  return value.is_dict() || value.is_list() ? to_json(value) : take_text(role);
}

/// A half of a pair is text or data, unless it is turns, or a cell with some in it.
std::optional<Value> RecordParser::take_turns(const std::string& role) {
  Value value = take(role);
  if (value.is_list() && role == "prompt") return value;
  if (record_.cells && value.is_string() && value.string().starts_with('[')) {
    try {
      value = unpack_json(value, role, reading_);
    } catch (const InputError&) {
      if (value.string().starts_with("[{'role'") || value.string().starts_with("[{'content'")) throw;
    }
  }
  if (value.is_dict() && role != "prompt") value = Value(List{value});
  return value.is_list() && std::ranges::any_of(value.list(), is_turn) ? std::optional(value) : std::nullopt;
}

void RecordParser::refuse_unsupported_keys() const {
  const auto value_of = [&](const std::string& key) { return columns_.find(record_, columns_.name_of(key)); };
  for (const char* key : {"mask", "loss_mask", "completion_mask", "image", "images", "videos", "audios", "tool_calls",
                          "reasoning_content"}) {
    if (value_of(key).truthy()) refuse_key(key);
  }
  for (const char* key : {"weight", "loss_weight", "sample_weight"}) {
    if (has(key) && parse_number(to_text(value_of(key))) != 1) refuse_key(key);
  }
  if (value_of("rejected_messages").truthy()) refuse_key("rejected_messages");
  refuse_answer_to_avoid(true);
}

void RecordParser::refuse_answer_to_avoid(bool by_number) const {
  for (const char* key : {"label", "kto_tag"}) {
    const std::string label = lower_case(trim(to_text(columns_.find(record_, columns_.name_of(key)))));
    const double number = by_number ? parse_number(label).value_or(1) : 1;
    if (label == "false" || number == 0 || number == -1) refuse_key(key);
  }
}

std::string RecordParser::alpaca_output() const {
  return !columns_.was_seen("output") && columns_.was_seen("response") ? "response" : "output";
}

void RecordParser::refuse_to_drop_input() const {
  if (lower_case(trim(columns_.name_of("prompt"))) != "instruction") return;
  for (const char* key : {"input", "context"}) {
    if (!columns_.find(record_, columns_.name_of(key)).truthy()) continue;
    throw InputError(
        "--columns prompt=instruction would leave out \"{0}\". Leave the prompt out of --columns to read the record as "
        "Alpaca's, or say what it is: --prompt-format '{{instruction}}\\n{{{0}}}'.",
        key);
  }
}

Content RecordParser::document() {
  const bool blank = record_.cells && take("text").is_string() && !has("text");
  std::string text = blank ? "" : take_text("text");
  if (!reading_.asking) return Document{std::move(text)};
  if (!reading_.makes_chats()) return Completion{std::move(text), ""};
  presumed_chat_ = !reading_.as_chat;
  Chat chat;
  chat.add("user", std::move(text));
  return with_context(std::move(chat));
}

Content RecordParser::content() {
  // Beside columns of other names, a number is as likely a class as a verdict on the answer.
  if (columns_.are_renamed() && !columns_.is_mapped("text") && !reading_.asking) {
    refuse_answer_to_avoid(false);
  }
  if (columns_.is_mapped("messages")) return messages("messages");
  const bool names_prompt = columns_.is_mapped("prompt") || !reading_.prompt_format.empty();
  if (columns_.is_mapped("prompt")) refuse_to_drop_input();
  if (!names_prompt && columns_.is_mapped("completion") && !has("prompt") && has("instruction")) {
    return alpaca("completion");
  }
  if (names_prompt || columns_.is_mapped("completion")) return pair();
  if (columns_.is_mapped("text")) return document();

  const bool is_chat = has("messages") || has("conversations");
  const bool is_pair = has("prompt") && has("completion");
  const bool is_alpaca = has("instruction") && has(alpaca_output());
  if (is_chat || is_pair || is_alpaca) refuse_unsupported_keys();
  if (is_chat) return messages(has("messages") ? "messages" : "conversations");
  if (is_pair) return pair();
  if (is_alpaca) return alpaca(alpaca_output());
  // What is asked needs no answer.
  if (has("text") && !reading_.asking && columns_.may_hold_answers(record_)) {
    throw InputError("the file has {}, and \"text\" alone may not be what is to be learnt. {}", columns_.all(),
                     kColumnsRemedy);
  }
  if (has("text")) return document();
  if (has("prompt") || has("completion")) return pair();
  if (has("instruction") || (has("output") && columns_.was_seen("instruction"))) return alpaca(alpaca_output());
  if (columns_.was_seen("text")) return document();
  if (record_.cells && columns_.was_seen("prompt")) return pair();
  const std::string all = columns_.all();
  throw InputError(
      R"(the record has no "text", no "prompt" and "completion", no "messages" or "conversations", and no )"
      R"("instruction" and "output". The file has {}. {})",
      all.empty() ? "no keys" : all, kColumnsRemedy);
}

Chat RecordParser::messages(const std::string& role) {
  const std::string name = columns_.name_of(role);
  if (!has(role)) refuse_missing(name);
  const Value& given = take(role);
  const bool packed = given.is_string() && (record_.cells || trim(given.string()).starts_with('['));
  Chat chat;
  add_turns(packed ? unpack_json(given, name, reading_) : given, name, Answers::kLearnt, reading_, chat, turn_keys_);
  return with_context(std::move(chat));
}

void RecordParser::add_answer(const std::string& role, Chat& chat) {
  if (const std::optional<Value> turns = take_turns(role)) {
    add_turns(*turns, columns_.name_of(role), Answers::kLearnt, reading_, chat, turn_keys_);
  } else if (!left_open(role)) {
    chat.add("assistant", take_answer(role), true);
  }
}

Content RecordParser::pair(const std::string& answer, const std::string& prompt) {
  const bool formatted = !reading_.prompt_format.empty();
  const std::optional<Value> asked = formatted ? std::nullopt : take_turns(prompt);
  const bool answered = take_turns(answer).has_value();
  Completion texts;
  if (formatted) texts.prompt = columns_.fill(columns_.prompt_format(), record_);
  if (!formatted && !asked) texts.prompt = take_text(prompt);
  if (!answered && !left_open(answer)) texts.completion = take_answer(answer);

  if (!asked && !answered && !reading_.makes_chats()) {
    // A user who names the columns has chosen, and is told of the others.
    const bool chosen = formatted || columns_.is_mapped("prompt") || columns_.is_mapped("completion");
    for (const char* role : {"system", "tools", "functions"}) {
      if (!columns_.find(record_, columns_.name_of(role)).truthy() || (chosen && !columns_.is_mapped(role))) continue;
      throw InputError("\"{}\" has no place in a plain prompt and completion. Add --as-chat.", columns_.name_of(role));
    }
    return texts;
  }
  presumed_chat_ = !asked && !answered && !reading_.as_chat;
  Chat chat;
  asked ? add_turns(*asked, columns_.name_of(prompt), Answers::kContext, reading_, chat, turn_keys_)
        : chat.add("user", texts.prompt);
  add_answer(answer, chat);
  return with_context(std::move(chat));
}

Chat RecordParser::alpaca(const std::string& answer) {
  Chat chat;
  const Value& given = take("history");
  const Value history = given.truthy() ? unpack_json(given, "history", reading_) : Value(List{});
  for (const Value& exchange : history.is_list() ? history.list() : List{history}) {
    if (!exchange.is_list() || exchange.list().size() != 2 || !exchange.list()[0].is_string() ||
        !exchange.list()[1].is_string()) {
      throw InputError("\"history\" must be a list of pairs of strings: a question and its answer.");
    }
    chat.add("user", exchange.list()[0]);
    chat.add("assistant", exchange.list()[1], answer != "chosen" && answer != "rejected");
  }
  const std::string instruction = take_text("instruction");
  // Dolly's name for it.
  const char* input_key = !columns_.was_seen("input") && columns_.was_seen("context") ? "context" : "input";
  const std::string input = take(input_key).is_absent() || !has(input_key) ? "" : take_text(input_key);
  chat.add("user", input.empty() ? instruction : instruction + "\n" + input);
  add_answer(answer, chat);
  return with_context(std::move(chat));
}

Chat RecordParser::with_context(Chat chat) {
  const bool starts_with_system = chat.turns[0]["role"] == Value("system");
  if (columns_.is_mapped("system") && !columns_.was_seen(columns_.name_of("system"))) {
    refuse_missing(columns_.name_of("system"));
  }
  std::optional<std::string> system = reading_.system_turn();
  if (take("system").truthy()) {
    system = take_text("system");
    if (starts_with_system && chat.turns[0]["content"] != Value(*system)) {
      throw InputError("\"{}\" differs from the system turn that the chat starts with. Keep one.",
                       columns_.name_of("system"));
    }
  }
  if (system && !starts_with_system) {
    chat.turns.insert(chat.turns.begin(), Value(Dict{{"role", "system"}, {"content", *system}}));
    chat.learnt.insert(chat.learnt.begin(), false);
  }
  for (const char* key : {"functions", "tools"}) {
    if (const Value& tools = take(key); tools.truthy()) chat.tools = read_tools(tools, key, reading_);
  }
  chat.variables = reading_.remembered.template_arguments;
  if (const Value& given = take("chat_template_kwargs"); given.truthy()) {
    const Value variables = without_nulls(unpack_json(given, "chat_template_kwargs", reading_));
    if (!variables.is_dict()) throw InputError("\"chat_template_kwargs\" must be an object.");
    for (const auto& [name, value] : variables.dict()) {
      set_member(chat.variables, name, value);
      turn_keys_.insert(to_text(name));
    }
  }
  return chat;
}

void RecordParser::wrap_questions(Content& content) const {
  if (!question_format_.wraps()) return;
  if (auto* pair = std::get_if<Completion>(&content)) pair->prompt = question_format_.wrap(pair->prompt);
  auto* chat = std::get_if<Chat>(&content);
  if (!chat) return;
  for (Value& turn : chat->turns) {
    if (turn["role"] == Value("user")) turn = turn.with("content", question_format_.wrap(turn["content"].string()));
  }
}

void RecordParser::warn_of_unused(std::string_view jinja) const {
  if (const std::string names = columns_.unused(); !names.empty()) {
    warnings_.add(path_, fmt::format("not used: {}. --columns and --prompt-format choose what is.", names));
  }
  std::vector<std::string> unread;
  for (const std::string& key : turn_keys_) {
    const auto reads = [&](std::string_view before) {
      return find_text(jinja, std::string(before) + key) != std::string_view::npos;
    };
    if (!reads(".") && !reads("'") && !reads("\"") && !reads(" ")) {
      unread.push_back(fmt::format("{:.60}", to_json(key)));
    }
  }
  if (!unread.empty()) {
    warnings_.add(fmt::format("{}: the chat template does not read {:.400}.", path_.string(), join(unread, ", ")));
  }
}

}  // namespace stagecoach
