#include "data/corpus.h"

#include <algorithm>

#include "base/error.h"
#include "base/text_reader.h"
#include "base/units.h"

namespace stagecoach {
namespace {

/// Text is read a round at a time, and a round is cut into tasks for the threads.
constexpr size_t kTaskBytes = 64 * kKiB;
size_t round_bytes(const Threads& threads) { return 8 * kTaskBytes * threads.count(); }

constexpr std::string_view kNoMixing = "Examples and plain text cannot be mixed: give one kind.";

bool is_json_lines(const fs::path& path) { return extension_of(path) == ".jsonl"; }

bool starts_with_example(const fs::path& path) {
  if (!is_json_lines(path)) return false;
  Line line;
  if (!LineReader(path).read(line)) throw InputError("{} is empty. Give it one JSON record a line.", path.string());
  return !std::holds_alternative<Document>(parse_record(path, line));
}

void add(Example& example, std::span<const Token> ids, size_t first_target) {
  const size_t start = example.ids.size();
  example.ids.insert(example.ids.end(), ids.begin(), ids.end());
  if (first_target < ids.size()) example.targets.push_back({start + first_target, example.ids.size()});
}

Example encode_completion(const Completion& record, const Tokenizer& tokenizer) {
  Example example{tokenizer.encode(record.prompt), {}};
  std::vector<Token> answer = tokenizer.encode(record.completion);
  if (const std::optional<Token> end = tokenizer.end_of_text()) answer.push_back(*end);
  add(example, answer, 0);
  return example;
}

/// A reply is encoded together with its context, as `apply_chat_template` does it: one that starts with
/// white space may share a token with its header, and that token is then a target.
Example encode_chat(const std::vector<Exchange>& exchanges, const Tokenizer& tokenizer) {
  Example example;
  for (const auto& [context, reply] : exchanges) {
    const std::vector<Token> given = tokenizer.encode(context);
    const std::vector<Token> ids = tokenizer.encode(context + reply);
    const auto shared_end = std::mismatch(ids.begin(), ids.end(), given.begin(), given.end()).first;
    add(example, ids, static_cast<size_t>(shared_end - ids.begin()));
  }
  return example;
}

Example encode_record(const Record& record, const Tokenizer& tokenizer, const std::optional<ChatTemplate>& chats) {
  if (const auto* completion = std::get_if<Completion>(&record)) return encode_completion(*completion, tokenizer);
  if (const auto* chat = std::get_if<Chat>(&record); chat && chats) {
    return encode_chat(chats->exchanges(*chat), tokenizer);
  }
  return {tokenizer.encode(std::get<Document>(record).text), {}};
}

/// The next lines, up to about `bytes` of them. Empty at the end of the file.
std::vector<Line> read_lines(LineReader& reader, size_t bytes) {
  std::vector<Line> lines;
  size_t total = 0;
  for (Line line; total < bytes && reader.read(line);) {
    total += line.text.size();
    lines.push_back(line);
  }
  return lines;
}

}  // namespace

bool is_token_file(const fs::path& path) { return extension_of(path) == ".bin"; }

bool holds_examples(const std::vector<fs::path>& files) { return !files.empty() && starts_with_example(files[0]); }

Corpus::Corpus(const DataOptions& options, const Threads& threads)
    : options_(&options), threads_(&threads), examples_(stagecoach::holds_examples(options.files)) {
  if (options.files.empty()) throw InputError("{} needs at least one file.", options.flag);
  if (!options.chat_template.empty()) ChatTemplate::load(options.model_folder, options.chat_template);
  for (const fs::path& path : options.files) {
    if (File::open(path).size() == 0) throw InputError("{} {} is empty.", options.flag, path.string());
    if (extension_of(path) == ".idx" && fs::exists(fs::path(path).replace_extension(".bin"))) {
      throw InputError("{} {} is the index of a token file. Name only the .bin file.", options.flag, path.string());
    }
    if (starts_with_example(path) != examples_) {
      throw InputError("{}: {} holds examples, but {} holds plain text. {}", options.flag,
                       (examples_ ? options.files[0] : path).string(), (examples_ ? path : options.files[0]).string(),
                       kNoMixing);
    }
  }
}

const Tokenizer& Corpus::tokenizer() {
  return tokenizer_ ? *tokenizer_
                    : tokenizer_.emplace(
                          Tokenizer::load(options_->model_folder, options_->vocab_size, options_->listed_tokens));
}

std::optional<Token> Corpus::stop_token() {
  return chat_template_ ? tokenizer().find(chat_template_->end_of_turn()) : tokenizer().end_of_text();
}

void Corpus::for_each_plain(FunctionRef<void(File, const TokenLayout&)> token_file,
                            FunctionRef<void(std::span<const Token>)> visit) {
  bool after_document = false;
  std::vector<Token> ids;
  const auto start_document = [&] {
    if (const std::optional<Token> end = tokenizer().end_of_text(); end && after_document) ids.push_back(*end);
    after_document = true;
  };
  const auto flush = [&] {
    if (!ids.empty()) visit(ids);
    ids.clear();
  };

  for (const fs::path& path : options_->files) {
    if (is_token_file(path)) {
      File file = File::open(path);
      const TokenLayout layout = read_token_layout(file, options_->vocab_size, options_->token_dtype);
      if (layout.count == 0) throw InputError("{} {} is empty.", options_->flag, path.string());
      token_file(std::move(file), layout);
      after_document = false;
    } else if (is_json_lines(path)) {
      encode_records(path, [&](std::span<const Example> documents) {
        for (const Example& document : documents) {
          start_document();
          ids.insert(ids.end(), document.ids.begin(), document.ids.end());
        }
        flush();
      });
    } else {
      start_document();
      flush();
      encode_text(path, visit);
    }
  }
}

void Corpus::for_each_example(FunctionRef<void(const Example&)> visit) {
  for (const fs::path& path : options_->files) {
    encode_records(path, [&](std::span<const Example> examples) {
      for (const Example& example : examples) visit(example);
    });
  }
}

void Corpus::encode_text(const fs::path& path, FunctionRef<void(std::span<const Token>)> visit) {
  const Tokenizer& encoder = tokenizer();
  TextReader reader(path);
  std::string text;     // read, but not yet encoded
  size_t searched = 0;  // it has no cut before this
  for (bool more = true; more;) {
    for (const size_t goal = text.size() + round_bytes(*threads_); more && text.size() < goal;) {
      more = reader.read(text);
    }

    std::vector<size_t> cuts{0};
    while (const std::optional<size_t> cut = encoder.next_cut(text, std::max(searched, cuts.back() + kTaskBytes))) {
      cuts.push_back(*cut);
    }
    if (text.size() - cuts.back() > kMostUncutTextBytes) {
      throw InputError("{} runs on without the end of a word or number for more than the limit of {}. Split the file.",
                       path.string(), format_bytes(kMostUncutTextBytes));
    }
    if (!more) cuts.push_back(text.size());

    std::vector<std::vector<Token>> pieces(cuts.size() - 1);
    try {
      threads_->for_each(pieces.size(), [&](size_t task, size_t) {
        pieces[task] = encoder.encode(std::string_view(text).substr(cuts[task], cuts[task + 1] - cuts[task]));
      });
    } catch (const InputError& error) {
      throw InputError("{}: {}", path.string(), error.what());
    }
    for (const std::vector<Token>& piece : pieces) {
      if (!piece.empty()) visit(piece);
    }
    text.erase(0, cuts.back());
    searched = text.size() - std::min(text.size(), encoder.cut_margin());
  }
}

void Corpus::encode_records(const fs::path& path, FunctionRef<void(std::span<const Example>)> visit) {
  const Tokenizer& encoder = tokenizer();
  LineReader reader(path);
  for (std::vector<Line> lines; !(lines = read_lines(reader, round_bytes(*threads_))).empty();) {
    std::vector<Record> records(lines.size());
    threads_->for_each(lines.size(), [&](size_t i, size_t) {
      records[i] = parse_record(path, lines[i]);
      if (std::holds_alternative<Document>(records[i]) != examples_) return;
      throw InputError("{}: {}. {}", place_of(path, lines[i]),
                       examples_ ? "a \"text\" record among examples" : "an example among \"text\" records", kNoMixing);
    });

    const auto is_chat = [](const Record& record) { return std::holds_alternative<Chat>(record); };
    if (!chat_template_ && std::ranges::any_of(records, is_chat)) {
      chat_template_ = ChatTemplate::load(options_->model_folder, options_->chat_template);
    }

    std::vector<Example> examples(lines.size());
    threads_->for_each(lines.size(), [&](size_t i, size_t) {
      try {
        examples[i] = encode_record(records[i], encoder, chat_template_);
      } catch (const InputError& error) {
        throw InputError("{}: {}", place_of(path, lines[i]), error.what());
      }
    });
    visit(examples);
  }
}

}  // namespace stagecoach
