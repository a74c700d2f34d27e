#include "data/whole/text_records.h"

#include <array>

#include "base/error.h"
#include "base/strings.h"
#include "base/units.h"
#include "data/records/cell_value.h"
#include "text/unicode.h"

namespace stagecoach {
namespace {

/// The names that published data gives the two texts of a pair.
constexpr std::array kPairNames{std::pair("text", "text_pair"),      std::pair("sentence1", "sentence2"),
                                std::pair("premise", "hypothesis"),  std::pair("text1", "text2"),
                                std::pair("question1", "question2"), std::pair("query", "text"),
                                std::pair("question", "sentence")};
/// Any two of these are a pair as well.
constexpr std::initializer_list<const char*> kQueryNames{"query", "anchor", "question"};
constexpr std::initializer_list<const char*> kPositiveNames{"positive", "pos", "answer", "passage", "document"};
constexpr std::initializer_list<const char*> kNegativeNames{"negative", "negatives", "neg", "hard_negative",
                                                            "hard_negatives"};
/// Before a number.
constexpr std::array kNegativeStems{"negative_", "negative"};

std::vector<std::string> keys_to_read(const Reading& reading) {
  std::vector<std::string> keys{"labels", "score"};
  for (const auto& names : {kQueryNames, kPositiveNames, kNegativeNames}) {
    keys.insert(keys.end(), names.begin(), names.end());
  }
  for (const auto& [first, second] : kPairNames) keys.insert(keys.end(), {first, second});
  for (size_t number = 0; number <= kMostNegatives + 1; ++number) {
    for (const char* stem : kNegativeStems) keys.push_back(stem + std::to_string(number));
  }
  for (const auto& [role, name] : reading.remembered.columns) keys.push_back(name);
  std::ranges::copy(PromptFormat(reading.remembered.prompt_format).columns(), std::back_inserter(keys));
  return keys;
}

/// What a model remembers of another task says nothing about these records.
Reading with_own_memory(Reading reading, TextShape shape) {
  // An embedding is known only by its place in the output.
  reading.keeps_empty_rows = shape == TextShape::kAlone;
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

bool TextRecord::is_blank() const {
  return std::ranges::all_of(texts, [](const std::string& text) { return strip_spaces(text).empty(); });
}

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
  if (format_text_.empty()) assign("query", {"query", "prompt"}, kQueryNames);
  assign("positive", {"positive", "completion"}, kPositiveNames);
  assign("negative", {"negative"}, kNegativeNames);
}

void TextRecordReader::assign(const char* role, Names given, Names usual) {
  for (const char* other : given) {
    if (columns_.is_mapped(other)) roles_.emplace(role, reading_.columns.at(other));
  }
  const auto offer = [&](const std::string& name) {
    const auto has_it = [&](const auto& column) { return Columns::fold(column.second) == Columns::fold(name); };
    const bool wanted =
        std::ranges::any_of(Columns::keys_for(name), [&](const auto& key) { return columns_.wants(key); });
    if (has_column(name) && wanted && std::ranges::none_of(reading_.columns, has_it) &&
        std::ranges::none_of(roles_, has_it)) {
      roles_.emplace(role, name);
    }
  };
  if (reading_.remembered.columns.contains(role)) offer(reading_.remembered.columns.at(role));
  for (const char* name : usual) offer(name);
}

void TextRecordReader::assign_labelled() {
  // What `generate` wrote has the label that it gave.
  if (is_generated(columns_) && !columns_.is_mapped("label") && !columns_.is_mapped("completion")) {
    roles_.emplace("label", "output");
  }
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
  const auto has_any = [&](Names names) {
    return std::ranges::any_of(names, [&](const char* name) { return has_column(name); });
  };
  if (!roles_.contains("text") && has_any(kQueryNames) && has_any(kPositiveNames)) {
    assign("text", {}, kQueryNames);
    assign("text_pair", {}, kPositiveNames);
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
  assign("query", {}, kQueryNames);
  assign("positive", {}, {"positive", "answer"});
}

bool TextRecordReader::fits() const {
  const auto has = [&](const char* role) { return roles_.contains(role); };
  const size_t formats = format_text_.empty() ? 0 : 1;
  if (shape_ == TextShape::kAlone) return roles_.size() + formats == 1;
  if (shape_ == TextShape::kMatched) return (has("query") || formats > 0) && has("positive");
  return (has("text") || formats > 0) && (has("label") || reading_.asking || reading_.unlabelled);
}

void TextRecordReader::refuse_columns() const {
  throw InputError("{} has {}. Say which is which, as in {}.", path_.string(), all_columns(),
                   shape_ == TextShape::kAlone     ? "--columns text=NAME, or query=NAME for queries"
                   : shape_ == TextShape::kMatched ? "--columns query=NAME,positive=NAME"
                   : reading_.asking || reading_.unlabelled
                       ? "--columns text=NAME"
                       : "--columns text=NAME,label=NAME, with text_pair=NAME for pairs");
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
  if (!model.task.empty() && !model.columns.contains("text_pair") && roles_.contains("text_pair")) {
    warnings_.add(fmt::format("the model was trained on single texts, but {} has pairs.", path_.string()));
  }
  if (format_text_.empty() && shape_ != TextShape::kAlone && PromptFormat(model.prompt_format).columns().size() > 1) {
    warnings_.add(
        fmt::format("the model was trained with --prompt-format {:.200}, but the texts of {} are not made so.",
                    shell_quote(model.prompt_format), path_.string()));
  }
}

Value TextRecordReader::take(const std::string& name) {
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
  std::optional<List> list = value.is_list() ? std::optional(value.list()) : std::nullopt;
  if (record_.cells && value.is_string()) list = list_in_cell(value.string());
  if (list && record_.cells && !std::ranges::all_of(*list, &Value::is_string)) list.reset();
  std::vector<std::string> texts;
  for (const Value& item : list.value_or(List{value})) {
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
  return shape_ == TextShape::kAlone || strip_spaces(text).empty() ? text : format_.wrap(text);
}

std::vector<std::string> TextRecordReader::negatives() {
  if (!roles_.contains("negative") && !record_.cells) assign("negative", {}, kNegativeNames);
  std::vector<std::string> texts =
      roles_.contains("negative") ? texts_in(roles_["negative"]) : std::vector<std::string>();
  for (const char* stem : kNegativeStems) {
    // The numbers may start at 0 or 1, or at 2 after a column without one.
    for (size_t number = 0; !columns_.is_mapped("negative"); ++number) {
      const std::string name = stem + std::to_string(number);
      if (has_column(name)) {
        std::ranges::move(texts_in(name), std::back_inserter(texts));
      } else if (number >= 2) {
        break;
      }
    }
  }
  if (texts.size() > kMostNegatives) throw InputError("it has over {} negatives. Keep the hardest.", kMostNegatives);
  return texts;
}

void TextRecordReader::refuse_mismatch() const {
  const auto is_label = [](const auto& column) { return Columns::fold(column.second) == "label"; };
  const std::string label = lower_case(strip_spaces(to_text(columns_.find(record_, "label"))));
  const double number = label == "false" ? 0 : parse_number(label).value_or(1);
  if ((number != 0 && number != -1) || std::ranges::any_of(roles_, is_label)) return;
  throw InputError(
      "its \"label\" is {}, so \"{}\" may not answer its query. To learn the labels, give --columns "
      "text=NAME,text_pair=NAME,label=label. To take every record as a match, add --ignore label.",
      label, roles_.at("positive"));
}

void TextRecordReader::parse() {
  TextRecord record{record_.place, record_.written, {first_text()}};
  if (roles_.contains("text_pair")) record.texts.push_back(text_in(roles_["text_pair"], take(roles_["text_pair"])));
  if (roles_.contains("label")) {
    record.label = take(roles_["label"]).is_undefined() ? Value(nullptr) : take(roles_["label"]);
  }
  if (record.is_blank() && blanks_++ == 0) first_blank_ = record.place;
  if (shape_ != TextShape::kMatched) return parsed_.push_back(std::move(record));

  refuse_mismatch();
  const std::vector<std::string> others = negatives();
  const std::vector<std::string> positives = texts_in(roles_["positive"]);
  if (positives.empty()) text_in(roles_["positive"], {});
  for (const std::string& positive : positives) {
    std::vector<std::string>& texts = parsed_.emplace_back(record).texts;
    texts.push_back(positive);
    texts.insert(texts.end(), others.begin(), others.end());
  }
}

void TextRecordReader::warn_at_end() {
  if (const std::string names = reading_.asking ? "" : columns_.unused(); !names.empty()) {
    warnings_.add(path_, fmt::format("not used: {}. --columns and --prompt-format choose what is.", names));
  }
  if (blanks_ == 0) return;
  warnings_.add(fmt::format("{} has no text{}. Such a record keeps its place, with {}.", first_blank_,
                            blanks_ > 1 ? fmt::format(", like {} after it", plural(blanks_ - 1, "other")) : "",
                            shape_ == TextShape::kAlone ? "the vector of an empty text" : "an empty output"));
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
    if (!more_) warn_at_end();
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
