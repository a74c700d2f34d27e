#include "base/error.h"
#include "base/strings.h"
#include "data/containers/data_text.h"
#include "data/containers/record_reader.h"
#include "text/value_json.h"

namespace stagecoach {
namespace {

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

/// Finds the edges of JSON values in a stream of text. The parser judges what lies between them.
class JsonScanner {
 public:
  explicit JsonScanner(const RecordSource& source) : text_(source.path, source.reading) {}

  size_t line() const { return text_.line(); }

  /// After any white space. Files that were joined may have a mark inside.
  std::optional<char> next_byte() {
    for (std::string_view ahead; !(ahead = text_.ahead()).empty();) {
      const size_t blank =
          ahead.starts_with(kByteOrderMark) ? kByteOrderMark.size() : ahead.find_first_not_of(" \t\r\n\v\f");
      if (blank == 0) return ahead[0];
      text_.skip(std::min(blank, ahead.size()));
    }
    return std::nullopt;
  }

  /// Passes `sign`, if it is next.
  bool takes(char sign) {
    if (next_byte() != sign) return false;
    text_.skip(1);
    return true;
  }

  std::string take_line() {
    std::string line;
    for (std::string_view ahead; !(ahead = text_.ahead()).empty() && ahead[0] != '\n' && ahead[0] != '\r';) {
      const auto* end = std::ranges::find_if(ahead, [](char byte) { return byte == '\n' || byte == '\r'; });
      text_.take(static_cast<size_t>(end - ahead.begin()), line, text_.line());
    }
    return std::string(trim(line));
  }

  std::string take_value() {
    std::string value;
    pass_value(0, [&, first_line = line()](size_t count) { text_.take(count, value, first_line); });
    return value;
  }

  /// `depth` of its brackets are open already.
  void skip_value(std::ptrdiff_t depth = 0) {
    pass_value(depth, [&](size_t count) { text_.skip(count); });
  }

 private:
  /// Up to where its brackets balance.
  void pass_value(std::ptrdiff_t depth, FunctionRef<void(size_t count)> pass) {
    bool in_string = false;
    bool escaped = false;
    bool ended = false;
    for (std::string_view ahead; !ended && !(ahead = text_.ahead()).empty();) {
      size_t count = 0;
      while (count < ahead.size() && !ended) {
        const char byte = ahead[count++];
        if (in_string) {
          in_string = (escaped || byte != '"') && byte != '\n';
          escaped = !escaped && byte == '\\';
          ended = byte == '\n' || (!in_string && depth == 0);
          continue;
        }
        in_string = byte == '"';
        // What ends a bare number or word is no part of it.
        if (depth == 0 && std::string_view("}],\n").find(byte) != std::string_view::npos) return pass(count - 1);
        depth += byte == '{' || byte == '[' ? 1 : byte == '}' || byte == ']' ? -1 : 0;
        ended = depth == 0 && (byte == '}' || byte == ']');
      }
      pass(count);
    }
  }

  DataText text_;
};

/// In an object: passes the next key and its colon. Nothing at the object's end, or where the text is no JSON.
std::optional<std::string> take_key(JsonScanner& json, const fs::path& path) {
  json.takes(',');
  if (json.next_byte() != '"') return std::nullopt;
  const std::string place = fmt::format("{}, line {}", path.string(), json.line());
  const Value key = parse_value(json.take_value(), place);
  return json.takes(':') && json.next_byte() ? std::optional(key.string()) : std::nullopt;
}

/// If the file is one object that is no record, but holds a list of them: how many members come before that.
std::optional<size_t> find_wrapped_records(const RecordSource& source) {
  JsonScanner json(source);
  if (!json.takes('{')) return std::nullopt;
  std::optional<size_t> place;
  std::vector<std::string> lists;
  for (size_t index = 0; const std::optional<std::string> key = take_key(json, source.path); ++index) {
    const bool is_list = json.takes('[');
    const bool of_objects = is_list && json.next_byte() == '{';
    // A list of names, such as a classifier's labels, makes no record.
    if (source.filter.wants(*key) && (of_objects || !is_list || *key != "labels")) return std::nullopt;
    if (of_objects && lists.size() < kMostDictKeys) {
      place = index;
      lists.push_back(fmt::format("{:.60}", to_json(*key)));
    }
    json.skip_value(is_list ? 1 : 0);
  }
  // A file that is cut short is reported as its list is read.
  if (json.next_byte() && (!json.takes('}') || json.next_byte())) return std::nullopt;
  if (lists.size() <= 1) return place;
  throw InputError("{} holds several lists of records: {:.300}. Save the one to read as a file of its own.",
                   source.path.string(), join(lists, ", "));
}

class JsonRecords final : public RecordReader {
 public:
  JsonRecords(const RecordSource& source, bool by_lines) : source_(source), json_(source) {
    const std::optional<size_t> members = by_lines ? std::nullopt : find_wrapped_records(source);
    wrapped_ = members && json_.takes('{');
    for (size_t index = 0; members && take_key(json_, source.path) && index < *members; ++index) json_.skip_value();
    in_array_ = json_.takes('[');
    by_lines_ = by_lines && !in_array_;
  }

  bool read(Record& record) override {
    if (in_array_ && !pass_separator()) return false;
    if ((wrapped_ && !in_array_) || !json_.next_byte()) return false;
    record.place = in_array_ ? fmt::format("{}, line {}, item {}", source_.path.string(), json_.line(), ++items_)
                             : fmt::format("{}, line {}", source_.path.string(), json_.line());
    const std::string text = by_lines_ ? json_.take_line() : json_.take_value();
    record.fields = without_nulls(parse_value(text, record.place, [&](const std::string& key) {
      source_.filter.sees(key);
      return source_.filter.wants(key);
    }));

    if (!record.fields.is_dict()) {
      throw InputError("{}: found a JSON {}, but a record must be an object.", record.place, record.fields.type_name());
    }
    if (source_.reading.asking) record.written = members_as_written(text);
    return true;
  }

 private:
  /// False at the array's end.
  bool pass_separator() {
    const auto refuse = [&](std::string_view problem) {
      throw InputError("{}, line {}: not valid JSON ({}).", source_.path.string(), json_.line(), problem);
    };
    if (json_.takes(']')) {
      in_array_ = false;
      if (!wrapped_ && json_.next_byte()) refuse("there is more after the array's end");
      return false;
    }
    if (json_.next_byte() && items_ > 0 && !json_.takes(',')) refuse("a comma is missing");
    if (!json_.next_byte()) refuse("the file ends before its array does");
    return true;
  }

  RecordSource source_;
  JsonScanner json_;
  /// The array is a member of an object.
  bool wrapped_ = false;
  bool in_array_ = false;
  bool by_lines_ = false;
  size_t items_ = 0;
};

}  // namespace

std::unique_ptr<RecordReader> open_json(const RecordSource& source, bool by_lines) {
  return std::make_unique<JsonRecords>(source, by_lines);
}

}  // namespace stagecoach
