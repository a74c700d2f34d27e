#pragma once

#include <deque>

#include "data/records/columns.h"

namespace stagecoach {

/// What the records of a classifier or an embedding model hold.
enum class TextShape : std::uint8_t {
  /// A text to embed.
  kAlone,
  /// A text or a pair of texts, with a label unless the records are to be answered.
  kLabelled,
  /// A query, a text that answers it, and any that do not.
  kMatched
};

struct TextRecord {
  std::string place;
  /// As `Record::written`.
  Value fields;
  std::vector<std::string> texts;
  /// Undefined if the file has no such column.
  Value label{};

  /// Only a record that is to be answered can be.
  bool is_blank() const;
};

/// The records of one file in any container. A role's column is the one that the user names, or else the one that the
/// model remembers, or else one with a usual name.
class TextRecordReader {
 public:
  /// The warnings must outlive it.
  TextRecordReader(fs::path path, Reading reading, TextShape shape, DataWarnings& warnings);
  TextRecordReader(const TextRecordReader&) = delete;
  TextRecordReader& operator=(const TextRecordReader&) = delete;

  /// Whether the file has the columns of its shape.
  bool fits() const;
  bool has_column(std::string_view name) const { return columns_.was_seen(name); }
  /// Whether its labels come from a column named "score".
  bool has_scores() const { return roles_.contains("label") && Columns::fold(roles_.at("label")) == "score"; }
  /// Nothing at the end of the file, where it warns of unused columns. Any fault is an `InputError` that names its
  /// place.
  std::optional<TextRecord> read();
  /// The next ones, until they take about so many bytes.
  std::vector<TextRecord> read_some(size_t bytes);

  /// By role: text, text_pair and label; or query, positive and negative. A lone text has the role text, query or
  /// positive.
  const std::map<std::string, std::string>& roles() const { return roles_; }
  const std::string& prompt_format() const { return format_text_; }
  /// As a list in quotes.
  std::string all_columns() const { return columns_.all().empty() ? "no keys" : columns_.all(); }

 private:
  using Names = std::initializer_list<const char*>;

  /// Gives `role` the column that the user gave one of `given`, or the remembered one, or the first of `usual`.
  void assign(const char* role, Names given, Names usual);
  void assign_labelled();
  void assign_alone();
  [[noreturn]] void refuse_columns() const;
  void require_used_roles() const;

  Value take(const std::string& name);
  std::string text_in(const std::string& name, const Value& value) const;
  /// A column may hold a list of them.
  std::vector<std::string> texts_in(const std::string& name);
  std::string first_text();
  std::vector<std::string> negatives();
  void refuse_mismatch() const;
  void parse();
  void warn_at_end();

  fs::path path_;
  Reading reading_;
  TextShape shape_;
  DataWarnings& warnings_;
  Columns columns_;
  std::unique_ptr<RecordReader> records_;
  Record record_;
  /// Whether `record_` is yet to be parsed.
  bool more_;
  bool checked_ = false;
  std::map<std::string, std::string> roles_;
  std::string format_text_;
  /// Without `format_text_`, it is what the model was trained to have around a lone text.
  PromptFormat format_{""};
  /// A record with several positives gives one for each.
  std::deque<TextRecord> parsed_;
  size_t blanks_ = 0;
  std::string first_blank_;
};

inline constexpr size_t kMostNegatives = 31;

}  // namespace stagecoach
