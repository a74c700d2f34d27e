#include "base/error.h"
#include "base/strings.h"
#include "data/containers/data_text.h"
#include "data/containers/record_reader.h"
#include "text/value_json.h"

namespace stagecoach {
namespace {

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

class JsonRecords final : public RecordReader {
 public:
  JsonRecords(const RecordSource& source, bool by_lines) : source_(source), text_(source.path, source.reading) {
    in_array_ = next_byte() == '[';
    by_lines_ = by_lines && !in_array_;
    if (in_array_) text_.skip(1);
  }

  bool read(Record& record) override {
    if (in_array_ && !pass_separator()) return false;
    if (!next_byte()) return false;
    record.place = in_array_ ? fmt::format("{}, line {}, item {}", source_.path.string(), text_.line(), ++items_)
                             : fmt::format("{}, line {}", source_.path.string(), text_.line());
    const std::string text = by_lines_ ? take_line() : take_value();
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

  /// False at the array's end.
  bool pass_separator() {
    const auto refuse = [&](std::string_view problem) {
      throw InputError("{}, line {}: not valid JSON ({}).", source_.path.string(), text_.line(), problem);
    };
    if (next_byte() == ']') {
      text_.skip(1);
      in_array_ = false;
      if (next_byte()) refuse("there is more after the array's end");
      return false;
    }
    if (next_byte() && items_ > 0) next_byte() == ',' ? text_.skip(1) : refuse("a comma is missing");
    if (!next_byte()) refuse("the file ends before its array does");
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

  /// Up to where its brackets balance. The parser judges the rest.
  std::string take_value() {
    const size_t first_line = text_.line();
    std::string value;
    std::ptrdiff_t depth = 0;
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
        depth += byte == '{' || byte == '[' ? 1 : byte == '}' || byte == ']' ? -1 : 0;
        ended = depth <= 0 && std::string_view("}],\n").find(byte) != std::string_view::npos;
      }
      text_.take(count, value, first_line);
    }
    return value;
  }

  RecordSource source_;
  DataText text_;
  bool in_array_ = false;
  bool by_lines_ = false;
  size_t items_ = 0;
};

}  // namespace

std::unique_ptr<RecordReader> open_json(const RecordSource& source, bool by_lines) {
  return std::make_unique<JsonRecords>(source, by_lines);
}

}  // namespace stagecoach
