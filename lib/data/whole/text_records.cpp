#include "data/whole/text_records.h"

#include <array>

#include "base/error.h"
#include "base/strings.h"
#include "text/unicode.h"

namespace stagecoach {
namespace {

/// The names that published data gives the two texts of a pair.
constexpr std::array kPairNames{
    std::pair("text", "text_pair"), std::pair("sentence1", "sentence2"), std::pair("premise", "hypothesis"),
    std::pair("text1", "text2"),    std::pair("question1", "question2"), std::pair("query", "text"),
    std::pair("query", "passage"),  std::pair("query", "document"),      std::pair("question", "sentence")};

std::string numbered_negative(size_t number) { return fmt::format("negative_{}", number); }

std::vector<std::string> keys_to_read(const Reading& reading) {
  std::vector<std::string> keys{"labels", "score",    "anchor",    "answer", "positive",
                                "pos",    "negative", "negatives", "neg"};
  for (const auto& [first, second] : kPairNames) keys.insert(keys.end(), {first, second});
  for (size_t number = 1; number <= kMostNegatives + 1; ++number) keys.push_back(numbered_negative(number));
  for (const auto& [role, name] : reading.remembered.columns) keys.push_back(name);
  std::ranges::copy(PromptFormat(reading.remembered.prompt_format).columns(), std::back_inserter(keys));
  return keys;
}

/// What a model remembers of another task says nothing about these records.
Reading with_own_memory(Reading reading, TextShape shape) {
  const ModelUse use = shape == TextShape::kLabelled ? ModelUse::kClassify : ModelUse::kEmbed;
  if (reading.remembered.task != to_string(use)) reading.remembered = {};
  return reading;
}

std::unique_ptr<RecordReader> open_text_records(const RecordSource& source) {
  if (format_of(source.path, source.reading) == DataFormat::kTokens) {
    throw InputError("{} is a token file, but a classifier or an embedding model reads records of text.",
                     source.path.string());
  }
  if (File::open(source.path).size() == 0) throw InputError("{} is empty.", source.path.string());
  return source.reading.dialect->open_records(source);
}

}  // namespace

TextRecordReader::TextRecordReader(fs::path path, Reading reading, TextShape shape, DataWarnings& warnings)
    : path_(std::move(path)),
      reading_(with_own_memory(std::move(reading), shape)),
      shape_(shape),
      warnings_(warnings),
      columns_(reading_, keys_to_read(reading_)),
      records_(open_text_records({path_, reading_, columns_, warnings})),
      more_(records_->read(record_)),
      format_text_(reading_.prompt_format) {
  if (!more_) throw InputError("{} is empty: it has no records.", path_.string());
  const PromptFormat learnt(reading_.remembered.prompt_format);
  const bool names_text = columns_.is_mapped("text") || columns_.is_mapped("query") || columns_.is_mapped("prompt");
  if (format_text_.empty() && !names_text && shape != TextShape::kAlone &&
      std::ranges::all_of(learnt.columns(), [&](const std::string& name) { return has_column(name); })) {
    format_text_ = reading_.remembered.prompt_format;
  }
  format_ = format_text_.empty() ? reading_.question_format() : PromptFormat(format_text_);

  if (shape == TextShape::kLabelled) assign_labelled();
  if (shape == TextShape::kAlone) assign_alone();
  if (shape != TextShape::kMatched) return;
  if (format_text_.empty()) assign("query", {"query", "prompt"}, {"query", "anchor", "question"});
  assign("positive", {"positive", "completion"}, {"positive", "pos", "answer", "passage", "document"});
  assign("negative", {"negative"}, {"negative", "negatives", "neg"});
}

void TextRecordReader::assign(const char* role, Names given, Names usual) {
  for (const char* other : given) {
    if (columns_.is_mapped(other)) roles_.emplace(role, reading_.columns.at(other));
  }
  const auto offer = [&](const std::string& name) {
    const auto has_it = [&](const auto& column) { return Columns::fold(column.second) == Columns::fold(name); };
    if (has_column(name) && columns_.wants(name) && std::ranges::none_of(reading_.columns, has_it) &&
        std::ranges::none_of(roles_, has_it)) {
      roles_.emplace(role, name);
    }
  };
  if (reading_.remembered.columns.contains(role)) offer(reading_.remembered.columns.at(role));
  for (const char* name : usual) offer(name);
}

void TextRecordReader::assign_labelled() {
  assign("label", {"label", "completion"}, {"label", "labels", "score"});
  const bool ranks = columns_.is_mapped("query");
  if (format_text_.empty()) assign("text", {"query", "text", "prompt"}, {});
  ranks ? assign("text_pair", {"text_pair", "text", "positive"}, {"text", "passage", "document"})
        : assign("text_pair", {"text_pair"}, {});
  if (!format_text_.empty() || roles_.contains("text")) return;
  for (const auto& [first, second] : kPairNames) {
    if (roles_.contains("text") || !has_column(first) || !has_column(second)) continue;
    assign("text", {}, {first});
    assign("text_pair", {}, {second});
  }
  assign("text", {}, {"text", "sentence", "prompt"});
}

void TextRecordReader::assign_alone() {
  for (const char* role : {"text", "query", "positive"}) {
    if (columns_.is_mapped(role)) roles_.emplace(role, reading_.columns.at(role));
  }
  const auto open = [&] { return roles_.empty() && format_text_.empty(); };
  if (open()) assign("text", {}, {"text", "sentence", "prompt", "document", "passage"});
  if (!open()) return;
  assign("query", {}, {"query", "anchor", "question"});
  assign("positive", {}, {"positive", "answer"});
}

bool TextRecordReader::fits() const {
  const auto has = [&](const char* role) { return roles_.contains(role); };
  const size_t formats = format_text_.empty() ? 0 : 1;
  if (shape_ == TextShape::kAlone) return roles_.size() + formats == 1;
  if (shape_ == TextShape::kMatched) return (has("query") || formats > 0) && has("positive");
  return (has("text") || formats > 0) && (has("label") || reading_.asking);
}

void TextRecordReader::refuse_columns() const {
  throw InputError("{} has {}. Say which is which, as in {}.", path_.string(), all_columns(),
                   shape_ == TextShape::kAlone     ? "--columns text=NAME, or query=NAME for queries"
                   : shape_ == TextShape::kMatched ? "--columns query=NAME,positive=NAME"
                   : reading_.asking               ? "--columns text=NAME"
                                                   : "--columns text=NAME,label=NAME");
}

void TextRecordReader::require_used_roles() const {
  for (const auto& [role, name] : reading_.columns) {
    const auto is_this = [&name = name](const auto& column) { return column.second == name; };
    if (std::ranges::none_of(roles_, is_this)) throw InputError("--columns: these records have no role {}.", role);
    // JSON Lines may leave a negative out of the first record.
    if (has_column(name) || (role == "negative" && !record_.cells)) continue;
    throw InputError("--columns names \"{}\", but {} has {}.", name, path_.string(), columns_.all());
  }
  if (reading_.as_chat == true || reading_.gives_system()) {
    throw InputError("{} is for a model that writes text, and not for a classifier or an embedding model.",
                     reading_.gives_system() ? "--system" : "--as-chat");
  }
  const Framing& model = reading_.remembered;
  if (shape_ == TextShape::kLabelled && model.columns.contains("text_pair") && !roles_.contains("text_pair")) {
    throw InputError("the model was trained on pairs of texts, but {} has {}. Give --columns text=NAME,text_pair=NAME.",
                     path_.string(), columns_.all());
  }
  if (format_text_.empty() && shape_ != TextShape::kAlone && PromptFormat(model.prompt_format).columns().size() > 1) {
    warnings_.add(
        fmt::format("the model was trained with --prompt-format {:.200}, but the texts of {} are not made so.",
                    shell_quote(model.prompt_format), path_.string()));
  }
}

const Value& TextRecordReader::take(const std::string& name) {
  columns_.use(name);
  return columns_.find(record_, name);
}

std::string TextRecordReader::text_in(const std::string& name, const Value& value) const {
  if (value.is_list() || value.is_dict()) throw InputError("\"{}\" must be a string, not {}.", name, value.type_name());
  std::string text = value.is_absent() ? "" : value.is_string() ? value.string() : to_json(value);
  // A row that is to be answered keeps its place in the output.
  if (value.is_undefined() || (!reading_.asking && strip_spaces(text).empty())) {
    throw InputError("\"{}\" is missing or empty. Fill it, or remove the record.", name);
  }
  return text;
}

std::vector<std::string> TextRecordReader::texts_in(const std::string& name) {
  const Value& value = take(name);
  std::vector<std::string> texts;
  for (const Value& item : value.is_list() ? value.list() : List{value}) {
    if (!item.is_absent() && !(item.is_string() && strip_spaces(item.string()).empty())) {
      texts.push_back(text_in(name, item));
    }
  }
  return texts;
}

std::string TextRecordReader::first_text() {
  if (!format_text_.empty()) return columns_.fill(format_, record_);
  const std::string& name = shape_ == TextShape::kAlone ? roles_.begin()->second
                                                        : roles_.at(shape_ == TextShape::kMatched ? "query" : "text");
  const std::string text = text_in(name, take(name));
  return shape_ == TextShape::kAlone ? text : format_.wrap(text);
}

void TextRecordReader::parse() {
  TextRecord record{record_.place, record_.written, {first_text()}};
  if (roles_.contains("text_pair")) record.texts.push_back(text_in(roles_["text_pair"], take(roles_["text_pair"])));
  if (roles_.contains("label")) {
    record.label = take(roles_["label"]).is_undefined() ? Value(nullptr) : take(roles_["label"]);
  }
  if (shape_ != TextShape::kMatched) return parsed_.push_back(std::move(record));

  if (!roles_.contains("negative") && !record_.cells) assign("negative", {}, {"negative", "negatives", "neg"});
  std::vector<std::string> negatives =
      roles_.contains("negative") ? texts_in(roles_["negative"]) : std::vector<std::string>();
  for (size_t number = 1; !roles_.contains("negative") && has_column(numbered_negative(number)); ++number) {
    std::ranges::move(texts_in(numbered_negative(number)), std::back_inserter(negatives));
  }
  if (negatives.size() > kMostNegatives) {
    throw InputError("it has over {} negatives. Keep the hardest.", kMostNegatives);
  }
  const std::vector<std::string> positives = texts_in(roles_["positive"]);
  if (positives.empty()) text_in(roles_["positive"], {});
  for (const std::string& positive : positives) {
    std::vector<std::string>& texts = parsed_.emplace_back(record).texts;
    texts.push_back(positive);
    texts.insert(texts.end(), negatives.begin(), negatives.end());
  }
}

std::optional<TextRecord> TextRecordReader::read() {
  if (!checked_) {
    if (!fits()) refuse_columns();
    require_used_roles();
    checked_ = true;
  }
  if (parsed_.empty() && more_) {
    at_place(record_.place, [&] { parse(); });
    more_ = records_->read(record_);
    if (const std::string names = more_ || reading_.asking ? "" : columns_.unused(); !names.empty()) {
      warnings_.add(
          fmt::format("{}: not used: {}. --columns and --prompt-format choose what is.", path_.string(), names));
    }
  }
  if (parsed_.empty()) return std::nullopt;
  TextRecord record = std::move(parsed_.front());
  parsed_.pop_front();
  return record;
}

std::vector<TextRecord> TextRecordReader::read_some(size_t bytes) {
  std::vector<TextRecord> records;
  for (size_t taken = 0; taken < bytes;) {
    std::optional<TextRecord> next = read();
    if (!next) break;
    taken += next->fields.bytes();
    for (const std::string& text : next->texts) taken += text.size() + sizeof(TextRecord);
    records.push_back(std::move(*next));
  }
  return records;
}

}  // namespace stagecoach
