#include "infer/answer_format.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"
#include "base/strings.h"
#include "base/units.h"
#include "runtime/decoding/answer_line.h"
#include "text/value_json.h"

namespace stagecoach {

namespace {

class JsonLines final : public AnswerFormat {
 public:
  /// A classifier's number or list of labels is JSON already.
  explicit JsonLines(const LabelScheme& labels) : as_is_(labels.is_score() || labels.kind == LabelKind::kSeveral) {}

  std::string start(const Question& question) const override { return json_line_start(question.fields); }
  std::string rest(const Answer& answer) const override { return json_line_rest(answer, as_is_); }

 private:
  bool as_is_;
};

/// A spreadsheet would run a cell that starts like a formula, so an apostrophe marks that as text.
std::string csv_cell(std::string text) {
  const std::string_view start = trim(text);
  const bool formula = !start.empty() && std::string_view("=+-@").find(start[0]) != std::string_view::npos;
  if (formula && (start[0] == '+' || !parse_number(start))) text.insert(0, "'");
  const bool plain = text.find_first_of("\",;\t\r\n") == std::string::npos && text.size() == trim(text).size();
  return plain ? text : "\"" + replace_all(text, "\"", "\"\"") + "\"";
}

/// A list or an object stays JSON.
std::string text_of_field(const Value& field) {
  const bool spelt = field.flavour() == Value::Flavour::kJsonText;
  if (spelt && field.string().starts_with('"')) return parse_value(field.string(), "a field").string();
  if (field.is_absent() || (spelt && field.string() == "null")) return "";
  return field.is_string() ? field.string() : to_json(field);
}

/// With U+FFFD for bytes that are not UTF-8, as in JSON.
std::string as_valid_text(const std::string& bytes) { return Json::parse(dump_json(bytes)); }

class Csv final : public AnswerFormat {
 public:
  explicit Csv(const BulkJob& job)
      : names_(job.field_names()), reasons_(job.outline().has_chats && job.labels().empty()) {
    if (names_.size() <= kMostDictKeys) return;
    throw InputError("the records have over {} different keys, too many for CSV. Name a .jsonl file for --out.",
                     format_count(kMostDictKeys));
  }

  std::string header() const override {
    const auto is_field = [&](const std::string& name) { return std::ranges::count(names_, name) > 0; };
    // Without a byte-order mark, Excel takes the file for its own code page.
    std::string text = "\xef\xbb\xbf";
    for (const std::string& name : names_) text += csv_cell(name_beside_answer(name, is_field)) + ",";
    return text + fmt::format("output,confidence,finish_reason{}\n", reasons_ ? ",reasoning" : "");
  }

  std::string start(const Question& question) const override {
    std::string text;
    for (const std::string& name : names_) text += csv_cell(text_of_field(question.fields[name])) + ",";
    return text;
  }

  std::string rest(const Answer& answer) const override {
    return fmt::format("{},{},{}{}\n", csv_cell(as_valid_text(answer.text)), confidence_of(answer, ""),
                       finish_reason(answer), reasons_ ? "," + csv_cell(as_valid_text(answer.reasoning)) : "");
  }

  bool breaks_after(size_t quotes) const override { return quotes % 2 == 0; }

 private:
  std::vector<std::string> names_;
  bool reasons_;
};

}  // namespace

std::unique_ptr<AnswerFormat> AnswerFormat::for_file(const fs::path& out, const BulkJob& job) {
  if (extension_of(out) == ".csv") return std::make_unique<Csv>(job);
  return std::make_unique<JsonLines>(job.source().labels);
}

}  // namespace stagecoach
