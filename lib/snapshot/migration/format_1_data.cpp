#include "snapshot/migration/format_2_data.h"
#include "snapshot/migration/migration.h"
#include "text/tokenizer_files.h"

namespace stagecoach {

// How a run that began under snapshot format 1 reads its data: as under format 2, with these further differences.
namespace {

constexpr std::array<std::string_view, 4> kFormat1Keys{"text", "prompt", "completion", "messages"};
constexpr std::array<std::string_view, 2> kFormat1TurnKeys{"role", "content"};

/// It took a file for UTF-16 if most of its first bytes at odd or even offsets were 0, and few of the others.
std::string guess_encoding(const fs::path& path) {
  std::array<char, 4 * kKiB> start{};
  const size_t count = File::open(path).read_some(0, std::as_writable_bytes(std::span(start)));
  std::array<size_t, 2> zeros{};
  for (size_t at = 0; at < count; ++at) zeros[at % 2] += start[at] == '\0' ? 1 : 0;
  const auto mostly = [&](size_t parity) { return zeros[parity] * 4 > count && zeros[1 - parity] * 16 <= count; };
  return mostly(1) ? "UTF-16LE" : mostly(0) ? "UTF-16BE" : "UTF-8";
}

/// It wrote no start token, and always an end token.
class Format1Encoder final : public Format2Encoder {
 public:
  using Format2Encoder::Format2Encoder;

  /// It ignored `--chat-template` for a plain pair.
  void prepare_for(ParsedRecord& record, DataWarnings& warnings) override {
    if (!std::holds_alternative<Completion>(record.content)) Format2Encoder::prepare_for(record, warnings);
  }
  std::vector<Token> encode_start(std::string_view text) const override { return tokenizer().encode(text); }
  bool needs_end_after(Token /*last*/) const override { return true; }

 private:
  /// Each answer is encoded with the text since the last one, and is a target from where the ids differ from that
  /// text's.
  std::vector<Example> encode_chat(const ChatTemplate& chats, const Chat& chat) const override {
    const WrittenChat written = write(chats, chat);
    const std::string_view text = written.text;
    Example example;
    size_t done = 0;
    for (const Range answer : written.targets) {
      const std::vector<Token> given = tokenizer().encode(text.substr(done, answer.begin - done));
      const std::vector<Token> ids = tokenizer().encode(text.substr(done, answer.end - done));
      example.append(ids, static_cast<size_t>(std::ranges::mismatch(ids, given).in1 - ids.begin()));
      done = answer.end;
    }
    example.append(tokenizer().encode(text.substr(done)), SIZE_MAX);
    return {example};
  }
};

Value only_members(const Value& object, std::span<const std::string_view> keys) {
  if (!object.is_dict()) return object;
  Dict members = object.dict();
  std::erase_if(members, [&](const auto& member) { return std::ranges::count(keys, member.first.string()) == 0; });
  return Value(std::move(members));
}

class Format1Dialect final : public Format2Dialect {
 public:
  /// `data_hash` is the run's, as its recipe has it.
  explicit Format1Dialect(std::string data_hash) : data_hash_(std::move(data_hash)) {}

  /// It took a model's template for the built-in one that it resembled, and did not record which. This finds the one
  /// that gives the run's tokens.
  DataOptions settle(const DataOptions& options, const Threads& threads) const override {
    if (!options.chat_template.empty() || kind_of(options.files, options.reading) == DataKind::kText) return options;
    std::vector<std::string> names = chat_template_names();
    names.insert(names.begin(), "");
    DataOptions tried = options;
    for (const std::string& name : names) {
      tried.chat_template = name;
      try {
        const std::unique_ptr<Dataset> data = open_dataset(tried, threads);
        if (data->summary().chat_template.empty() || recipe_hash(data->fingerprint()) == data_hash_) return tried;
      } catch (const InputError&) {
        continue;  // If none serves, the fault is met again.
      }
    }
    return options;
  }

  /// It knew two extensions, and took bare ids to be of 16 bits whatever they looked like.
  Reading reading_of(const fs::path& path, const Reading& given) const override {
    Reading reading = given;
    if (reading.format == DataFormat::kAuto) {
      const std::string extension = extension_of(path);
      reading.format = extension == ".bin"     ? DataFormat::kTokens
                       : extension == ".jsonl" ? DataFormat::kJsonLines
                                               : DataFormat::kText;
    }
    if (reading.token_dtype == TokenDtype::kAuto) reading.token_dtype = TokenDtype::kUint16;
    if (reading.encoding.empty()) reading.encoding = guess_encoding(path);
    // It parsed no other key, so no limit applied to those.
    for (const std::string_view key : Columns::known_keys()) {
      if (std::ranges::count(kFormat1Keys, key) == 0) reading.ignored_keys.emplace_back(key);
    }
    return Format2Dialect::reading_of(path, reading);
  }

  /// It read tokenizer.json alone.
  Tokenizer load_tokenizer(const DataOptions& options) const override {
    return Tokenizer::load(options.model_folder, options.vocab_size, [](TokenizerSpec&) {});
  }

  std::unique_ptr<ExampleEncoder> make_encoder(const DataOptions& options) const override {
    return std::make_unique<Format1Encoder>(options);
  }

 private:
  Value revise(const Value& fields, const Reading& /*reading*/) const override {
    Value known = only_members(fields, kFormat1Keys);
    if (!known["messages"].is_list()) return known;
    List turns = known["messages"].list();
    for (Value& turn : turns) turn = only_members(turn, kFormat1TurnKeys);
    return known.with("messages", Value(std::move(turns)));
  }

  std::string data_hash_;
};

}  // namespace

void read_data_as_begun(const RunState& saved, DataOptions& data) {
  if (saved.first_format == 2) data.reading.dialect = std::make_shared<Format2Dialect>();
  if (saved.first_format != 1) return;
  data.reading.dialect = std::make_shared<Format1Dialect>(saved.recipe.at("--data"));
}

}  // namespace stagecoach
