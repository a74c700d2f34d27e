#include "snapshot/migration/format_2_data.h"

#include <array>
#include <cstdlib>
#include <functional>

#include "base/error.h"
#include "base/hash.h"
#include "text/unicode.h"

namespace stagecoach {
namespace {

/// It left out members that are null, and read a whole number beyond 63 bits as a double, or in Parquet cut it.
Value with_losses(const Value& value, bool parquet = false) {
  if (value.flavour() == Value::Flavour::kJsonText) {
    const char* digits = value.string().c_str();
    return parquet ? Value(std::int64_t{std::strtoll(digits, nullptr, 10)}) : Value(std::strtod(digits, nullptr));
  }
  if (value.is_list()) {
    List items = value.list();
    for (Value& item : items) item = with_losses(item, parquet);
    return Value(std::move(items));
  }
  if (!value.is_dict()) return value;
  Dict members = without_nulls(value).dict();
  for (auto& member : members) member.second = with_losses(member.second, parquet);
  return Value(std::move(members));
}

/// Turns that did not end with a tag all shared the first one's ending.
TurnEdges shared_endings(std::string_view content, TurnEdges found) {
  return strip_spaces(content).ends_with('>') ? std::move(found) : TurnEdges{" with its ending", ""};
}

class RevisedRecords final : public RecordReader {
 public:
  RevisedRecords(std::unique_ptr<RecordReader> records, std::function<Value(const Value&)> revise)
      : records_(std::move(records)), revise_(std::move(revise)) {}

  bool read(Record& record) override {
    if (!records_->read(record)) return false;
    record.fields = revise_(record.fields);
    return true;
  }

 private:
  std::unique_ptr<RecordReader> records_;
  std::function<Value(const Value&)> revise_;
};

bool starts_with_example(const fs::path& path, const Reading& reading) {
  try {
    DataWarnings said_later;
    const std::optional<ParsedRecord> first = RecordParser(path, reading, said_later).read();
    return first && first->is_example();
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace

Reading Format2Dialect::reading_of(const fs::path& path, const Reading& given) const {
  Reading reading = given;
  // With these two stated, neither JSON in a text file nor a system turn that looks like a file's name is refused.
  reading.format = format_of(path, given);
  reading.system_from_file = true;
  reading.ignored_keys.insert(reading.ignored_keys.end(),
                              {"response", "context", "rejected_response", "rejected_messages", "kto_tag",
                               "loss_weight", "sample_weight", "preferred_output", "non_preferred_output"});
  // It took "text" whatever other keys stood beside it.

  const bool unnamed = reading.columns.size() == reading.columns.count("system") && reading.prompt_format.empty();
  if (holds_records(reading.format) && unnamed && !starts_with_example(path, reading)) {
    reading.columns["text"] = "text";
  }
  return reading;
}

std::unique_ptr<RecordReader> Format2Dialect::open_records(const RecordSource& source) const {
  std::unique_ptr<RecordReader> records;
  if (source.reading.format == DataFormat::kCsv) {
    CsvLayout layout = find_csv_layout(source);
    layout.padded = false;
    records = open_csv(source, layout);
  } else {
    records = Dialect::open_records(source);
  }
  return std::make_unique<RevisedRecords>(std::move(records), [this, &reading = source.reading](const Value& fields) {
    return revise(with_losses(fields, reading.format == DataFormat::kParquet), reading);
  });
}

Value Format2Dialect::revise(const Value& fields, const Reading& reading) const {
  std::set<std::string> unread{"label"};
  if (reading.columns.contains("prompt")) unread.insert("input");
  const auto is_chosen = [](const auto& member) { return Columns::fold(member.first.string()) == "chosen"; };
  if (!reading.columns.contains("chosen") && std::ranges::none_of(fields.dict(), is_chosen)) unread.insert("rejected");
  for (const auto& [role, name] : reading.columns) unread.erase(Columns::fold(name));
  const PromptFormat format(reading.prompt_format);
  for (const std::string& name : format.columns()) unread.erase(Columns::fold(name));

  Dict members = fields.dict();
  std::erase_if(members, [&](const auto& member) { return unread.contains(Columns::fold(member.first.string())); });
  return Value(std::move(members));
}

Value Format2Dialect::unpack(std::string_view text, std::string_view where) const {
  return with_losses(Dialect::unpack(text, where));
}

std::span<const char* const> Format2Dialect::learning_keys() const {
  static constexpr std::array kKeys{"weight", "train", "training", "loss"};
  return kKeys;
}

PromptKey Format2Dialect::prompt_key(std::uint64_t /*prompt_hash*/, FunctionRef<Sample()> sample) const {
  const Sample whole = sample();
  return {hash_bytes(std::as_bytes(std::span(whole.tokens))), hash_bytes(std::as_bytes(std::span(whole.labels)))};
}

std::unique_ptr<ExampleEncoder> Format2Dialect::make_encoder(const DataOptions& options) const {
  return std::make_unique<Format2Encoder>(options);
}

WrittenChat Format2Encoder::write(const ChatTemplate& chats, const Chat& chat) {
  Chat adapted = chats.adapt(chat);
  // Adapting may have parsed a call's arguments.
  for (Value& turn : adapted.turns) {
    if (turn["tool_calls"].truthy()) turn = turn.with("tool_calls", with_losses(turn["tool_calls"]));
  }
  return chats.write(chat, adapted, shared_endings);
}

std::vector<Example> Format2Encoder::encode_chat(const ChatTemplate& chats, const Chat& chat) const {
  WrittenChat written = write(chats, chat);
  std::vector<Token> ids = tokenizer().encode_spans(written.text, written.targets);
  return {{std::move(ids), std::move(written.targets), std::move(written.altered)}};
}

}  // namespace stagecoach
