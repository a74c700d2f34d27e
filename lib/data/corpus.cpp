#include "data/corpus.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/strings.h"
#include "base/units.h"
#include "data/containers/data_text.h"

namespace stagecoach {
namespace {

/// Text is read a round at a time, and a round is cut into tasks for the threads.
constexpr size_t kTaskBytes = 64 * kKiB;
size_t round_bytes(const Threads& threads) { return 8 * kTaskBytes * threads.count(); }

DataKind kind_of_file(const fs::path& path, const Reading& given) {
  const Reading reading = given.of(path);
  if (!holds_records(format_of(path, reading))) return DataKind::kText;
  DataWarnings said_later;
  const std::optional<ParsedRecord> first = RecordParser(path, reading, said_later).read();
  if (!first) throw InputError("{} is empty: it has no records.", path.string());
  return first->rejected ? DataKind::kPreferences : first->is_example() ? DataKind::kExamples : DataKind::kText;
}

std::vector<Example> encode_record(const ExampleEncoder& encoder, const ParsedRecord& record) {
  std::vector<Example> sequences = encoder.encode(record.content);
  if (!record.rejected) return sequences;
  std::vector<Example> rejected = encoder.encode(*record.rejected);
  if (sequences.size() > 1 || rejected.size() > 1) {
    sequences[0].altered.emplace_back("earlier answers, so a preference of several answers is learnt by its first");
  }
  return {std::move(sequences[0]), std::move(rejected[0])};
}

void refuse_json_as_text(const fs::path& path, std::string_view start, const Reading& reading) {
  if (reading.format != DataFormat::kAuto) return;
  const std::string_view first = trim(start.substr(0, kKiB));
  if (first.starts_with("{\"") || (first.starts_with('[') && trim(first.substr(1)).starts_with('{'))) {
    throw InputError("{} looks like JSON, but its name says plain text. Give --data-format json or --data-format text.",
                     path.string());
  }
}

}  // namespace

DataKind kind_of(const std::vector<fs::path>& files, const Reading& reading) {
  for (const fs::path& path : files) {
    if (const DataKind kind = kind_of_file(path, reading); kind != DataKind::kText) return kind;
  }
  return DataKind::kText;
}

Corpus::Corpus(const DataOptions& options, const Threads& threads)
    : options_(&options), threads_(&threads), warnings_(options.file_warnings) {
  if (options.files.empty()) throw InputError("{} needs at least one file.", options.flag);
  std::map<DataKind, fs::path> kinds;
  for (const fs::path& path : options.files) {
    if (File::open(path).size() == 0) throw InputError("{} {} is empty.", options.flag, path.string());
    if (extension_of(path) == ".idx" && fs::exists(fs::path(path).replace_extension(".bin"))) {
      throw InputError("{} {} is the index of a token file. Name only the .bin file.", options.flag, path.string());
    }
    const DataKind kind = kind_of_file(path, options.reading);
    kinds.emplace(kind, path);
    if (kind != DataKind::kText) example_files_.insert(path);
  }
  if (kinds.size() > 1 && kinds.contains(DataKind::kPreferences)) {
    throw InputError("{}: {} holds preferences, which cannot be mixed with the {} of {}. Give one kind.", options.flag,
                     kinds[DataKind::kPreferences].string(), to_string(kinds.begin()->first),
                     kinds.begin()->second.string());
  }
  check_options();
}

/// The same options serve `--data` and `--val-data`, which may be of different kinds, so idle ones are only named.
void Corpus::check_options() {
  const Reading& reading = options_->reading;
  if (!options_->chat_template.empty()) ChatTemplate::load(options_->model_folder, options_->chat_template);
  const auto any_is = [&](auto test) {
    return std::ranges::any_of(options_->files,
                               [&](const fs::path& path) { return test(format_of(path, reading.of(path))); });
  };
  const bool records = any_is(holds_records);
  if (!records && (!reading.columns.empty() || !reading.prompt_format.empty())) {
    throw InputError("{} needs records, but {} is read as plain text or tokens. Name its kind with --data-format.",
                     reading.columns.empty() ? "--prompt-format" : "--columns", options_->files[0].string());
  }
  if (!holds_examples() && (reading.as_chat == true || reading.gives_system())) {
    throw InputError("{} needs examples, but {} holds plain text. Name a prompt and a completion with --columns.",
                     reading.as_chat == true ? "--as-chat" : "--system", options_->files[0].string());
  }
  const auto idle = [&](bool given, std::string_view option) {
    if (given) warnings_.add(fmt::format("{} does nothing for the files of {}.", option, options_->flag));
  };
  idle(!holds_examples() && !options_->chat_template.empty(), "--chat-template");
  idle(!any_is(is_text_file) && !reading.encoding.empty(), "--encoding");
  idle(reading.token_dtype != TokenDtype::kAuto &&
           !any_is([](DataFormat format) { return format == DataFormat::kTokens; }),
       "--token-dtype");
}

ExampleEncoder& Corpus::encoder() {
  if (!encoder_) encoder_ = options_->reading.dialect->make_encoder(*options_);
  return *encoder_;
}

const ChatTemplate* Corpus::chat_template() const {
  if (!encoder_) return nullptr;
  const std::optional<ChatTemplate>& chats = encoder_->chat_template();
  return chats ? &*chats : nullptr;
}

Framing Corpus::framing(const std::vector<bool>& learnt) {
  // The columns that are remembered are those of the first file that needs some.
  Reading reading = options_->reading.of(options_->files.front());
  for (const fs::path& path : options_->files) {
    if (!reading.columns_may_be_absent || !reading.columns.empty() || !reading.prompt_format.empty()) break;
    reading = options_->reading.of(path);
  }
  const Framing& before = reading.remembered;
  Framing framing = survey_.framing(reading);
  framing.columns = reading.columns;
  // Preferences often follow a run on examples, and its test files still serve.
  if (const auto answer = before.columns.find("completion"); holds_preferences() && answer != before.columns.end()) {
    framing.columns.insert(*answer);
  }
  if (!holds_examples()) return framing;
  framing.prompt_format = reading.question_format().wraps() ? before.prompt_format : reading.prompt_format;

  const Tokenizer& tokenizer = encoder().tokenizer();
  std::set<std::string> tokens(before.answer_tokens.begin(), before.answer_tokens.end());
  const std::optional<Token> stop = stop_token();
  for (Token id = 0; std::cmp_less(id, learnt.size()); ++id) {
    if (!learnt[static_cast<size_t>(id)] || id == stop || id == tokenizer.end_of_text()) continue;
    if (tokenizer.is_added(id)) tokens.insert(tokenizer.decode(id));
  }
  framing.answer_tokens.assign(tokens.begin(), tokens.end());
  return framing;
}

std::optional<Token> Corpus::stop_token() {
  const Tokenizer& tokenizer = encoder().tokenizer();
  return chat_template() ? tokenizer.find(chat_template()->end_of_turn()) : tokenizer.end_of_text();
}

void Corpus::for_each_plain(std::span<const fs::path> files, FunctionRef<void(File, const TokenLayout&)> token_file,
                            FunctionRef<void(std::span<const Token>)> visit) {
  std::vector<Token> ids;
  const auto start_document = [&] {
    const std::optional<Token> end = encoder().tokenizer().end_of_text();
    if (end && last_id_ && encoder().needs_end_after(*last_id_)) ids.push_back(*end);
    last_id_ = -1;
  };
  const auto flush = [&] {
    if (!ids.empty()) visit(ids);
    ids.clear();
  };
  for (const fs::path& path : files) {
    const Reading reading = options_->reading.of(path);
    if (holds_records(format_of(path, reading))) {
      encode_records(path, false, [&](std::span<const Example> document) {
        start_document();
        ids.insert(ids.end(), document[0].ids.begin(), document[0].ids.end());
        if (!document[0].ids.empty()) last_id_ = document[0].ids.back();
        if (ids.size() >= kTaskBytes) flush();
      });
      flush();
    } else if (format_of(path, reading) == DataFormat::kText) {
      start_document();
      flush();
      encode_text(path, [&](std::span<const Token> piece) {
        last_id_ = piece.back();
        visit(piece);
      });
    } else {
      File file = File::open(path);
      const TokenLayout layout = read_token_layout(file, options_->vocab_size, reading.token_dtype);
      if (layout.count == 0) throw InputError("{} {} is empty.", options_->flag, path.string());
      if (const auto doubt = doubt_of_width(file, layout)) {
        if (reading.token_dtype == TokenDtype::kAuto) throw InputError("{}", *doubt);
        warnings_.add(*doubt);
      }
      token_file(std::move(file), layout);
      last_id_.reset();
    }
  }
}

void Corpus::for_each_example(std::span<const fs::path> files, FunctionRef<void(std::span<const Example>)> visit) {
  const auto is_plain = [&](const fs::path& path) { return !example_files_.contains(path); };
  while (!files.empty()) {
    const auto plain = static_cast<size_t>(std::ranges::find_if_not(files, is_plain) - files.begin());
    plain > 0 ? encode_windows(files.first(plain), visit) : encode_records(files.front(), true, visit);
    files = files.subspan(std::max<size_t>(plain, 1));
  }
}

void Corpus::encode_windows(std::span<const fs::path> files, FunctionRef<void(std::span<const Example>)> visit) {
  // For examples, the sequence length is by default all that the model can take.
  const size_t limit = options_->seq_len == 0 ? options_->most_positions : options_->seq_len;
  const size_t length = limit < options_->most_positions ? limit : std::min(limit, kUsualWindow);
  Example window{.ids = {}, .targets = {}, .is_window = true};
  const auto finish = [&] {
    if (window.ids.size() < 2) return;
    window.targets = {{0, window.ids.size()}};
    visit({&window, 1});
    window.ids = {window.ids.back()};
  };
  const auto add = [&](std::span<const Token> ids) {
    for (const Token id : ids) {
      window.ids.push_back(id);
      if (window.ids.size() > length) finish();
    }
  };
  has_windows_ = true;
  last_id_.reset();
  for_each_plain(
      files, [&](const File& file, const TokenLayout& layout) { scan_tokens(file, layout, options_->vocab_size, add); },
      add);
  finish();
}

void Corpus::encode_text(const fs::path& path, FunctionRef<void(std::span<const Token>)> visit) {
  const ExampleEncoder& starter = encoder();
  const Tokenizer& tokenizer = starter.tokenizer();
  const Reading reading = options_->reading.of(path);
  DataText reader(path, reading);
  bool at_start = true;
  std::string text;     // read, but not yet encoded
  size_t searched = 0;  // it has no cut before this
  for (bool more = true; more;) {
    for (const size_t goal = text.size() + round_bytes(*threads_); more && text.size() < goal;) {
      more = reader.read(text);
    }

    if (at_start) refuse_json_as_text(path, text, reading);
    std::vector<size_t> cuts{0};
    while (const std::optional<size_t> cut = tokenizer.next_cut(text, std::max(searched, cuts.back() + kTaskBytes))) {
      cuts.push_back(*cut);
    }
    if (text.size() - cuts.back() > kMostUncutTextBytes) {
      throw InputError("{} runs on without the end of a word or number for more than the limit of {}. Split the file.",
                       path.string(), format_bytes(kMostUncutTextBytes));
    }
    if (!more) cuts.push_back(text.size());

    std::vector<std::vector<Token>> pieces(cuts.size() - 1);
    at_place(path.string(), [&] {
      threads_->for_each(pieces.size(), [&](size_t task, size_t) {
        const std::string_view piece = std::string_view(text).substr(cuts[task], cuts[task + 1] - cuts[task]);
        pieces[task] = at_start && task == 0 ? starter.encode_start(piece) : tokenizer.encode_continuation(piece);
      });
    });
    at_start = at_start && pieces.empty();
    for (const std::vector<Token>& piece : pieces) {
      if (!piece.empty()) visit(piece);
    }
    text.erase(0, cuts.back());
    searched = text.size() - std::min(text.size(), tokenizer.cut_margin());
  }
}

void Corpus::encode_records(const fs::path& path, bool examples, FunctionRef<void(std::span<const Example>)> visit) {
  ExampleEncoder& records_encoder = encoder();
  RecordParser reader(path, options_->reading.of(path), warnings_);
  for (bool more = true; more;) {
    std::vector<ParsedRecord> records;
    for (size_t bytes = 0; bytes < round_bytes(*threads_); bytes += records.back().bytes + sizeof(ParsedRecord)) {
      std::optional<ParsedRecord> record = reader.read();
      more = record.has_value();
      if (!record) break;
      if (record->is_example() != examples) {
        throw InputError("{}: {}. Examples and plain text cannot be mixed in one file: save them as two.",
                         record->place,
                         examples ? "a \"text\" record among examples" : "an example among \"text\" records");
      }
      if (!preferences_) preferences_ = record->rejected.has_value();
      if (preferences_ != record->rejected.has_value()) {
        throw InputError(R"({}: records with "chosen" and "rejected" cannot be mixed with others. Give one kind.)",
                         record->place);
      }
      records_encoder.prepare_for(records.emplace_back(std::move(*record)), warnings_);
      survey_.add(records.back(), chat_template());
    }
    std::vector<std::vector<Example>> sequences(records.size());
    threads_->for_each(records.size(), [&](size_t i, size_t) {
      at_place(records[i].place, [&] { sequences[i] = encode_record(records_encoder, records[i]); });
    });
    for (const std::vector<Example>& record : sequences) {
      for (const Example& example : record) {
        for (const std::string& what : example.altered) {
          warnings_.add(path, fmt::format("the chat template leaves out or rewrites {}.", what));
        }
      }
      visit(record);
    }
  }
  reader.warn_of_unused(chat_template() ? chat_template()->jinja() : "");
}

}  // namespace stagecoach
