#include "data/window_dataset.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/hash.h"
#include "base/units.h"

namespace stagecoach {
namespace {

/// A process is often allowed only 1,024 open files, and a corpus may have more shards than that.
constexpr size_t kMostOpenFiles = 256;

[[noreturn]] void refuse_too_short(const DataOptions& options, size_t ids) {
  const std::string files =
      options.files.size() == 1 ? options.files[0].string() : plural(options.files.size(), "file");
  if (ids < 2) {
    throw InputError("{} {} is too short: {}, and at least 2 are needed.", options.flag, files, plural(ids, "token"));
  }
  throw InputError("{} {} is too short: {}, and --seq-len {} needs {}. Add data, or use --seq-len {} or less.",
                   options.flag, files, plural(ids, "token"), options.seq_len, options.seq_len + 1, ids - 1);
}

}  // namespace

WindowDataset::WindowDataset(Corpus& corpus) : seq_len_(corpus.options().seq_len) {
  const DataOptions& options = corpus.options();
  for (const DataSource& source : options.all_sources()) {
    corpus.for_each_plain(
        options.files_of(source),
        [&](File file, const TokenLayout& layout) { add_token_file(std::move(file), layout, options.vocab_size); },
        [&](std::span<const Token> ids) { add_tokenized(ids, id_width(options.vocab_size)); });
    // A window belongs to the source that has its middle.
    summary_.add_source(source.name, (id_count_ + seq_len_ / 2) / seq_len_);
  }

  summary_.warnings = corpus.warnings();
  summary_.framing = corpus.framing();
  const size_t targets = std::max<size_t>(id_count_, 1) - 1;
  summary_.tokens = summary_.targets = options.keep_short_tail ? targets : targets - targets % seq_len_;
  if (summary_.tokens == 0) refuse_too_short(options, id_count_);
  summary_.samples = ceil_div(summary_.tokens, seq_len_);
  summary_.longest_sample = std::min(summary_.tokens, seq_len_);
  for (SourceSamples& source : summary_.sources) {
    source.samples = {std::min(source.samples.begin, summary_.samples), std::min(source.samples.end, summary_.samples)};
  }
  summary_.sources.back().samples.end = summary_.samples;
  if (options.scores_sources) summary_.score_sources();
}

void WindowDataset::add_token_file(File file, const TokenLayout& layout, size_t vocab_size) {
  const bool every_id_is_valid = layout.width == 2 && !layout.is_signed && vocab_size >= 65536;
  if (!every_id_is_valid) scan_tokens(file, layout, vocab_size, [](std::span<const Token>) {});
  parts_.push_back({id_count_, layout, file.path(), std::nullopt});
  if (parts_.size() <= kMostOpenFiles) parts_.back().file = std::move(file);
  id_count_ += layout.count;
}

void WindowDataset::add_tokenized(std::span<const Token> ids, size_t width) {
  File& file = tokenized_ ? *tokenized_ : tokenized_.emplace(File::temporary());
  if (parts_.empty() || !parts_.back().path.empty()) {
    parts_.push_back({id_count_, {file.size(), 0, width}, {}, std::nullopt});
  }
  append_tokens(file, ids, width);
  parts_.back().layout.count += ids.size();
  id_count_ += ids.size();
}

void WindowDataset::read_ids(size_t first, std::span<Token> into) const {
  auto part = std::ranges::partition_point(parts_, [&](const Part& p) { return p.first + p.layout.count <= first; });
  for (; !into.empty(); ++part) {
    const size_t start = first - part->first;
    const std::span<Token> piece = into.first(std::min(into.size(), part->layout.count - start));
    if (const std::optional<File>& file = part->path.empty() ? tokenized_ : part->file; file) {
      read_tokens(*file, part->layout, start, piece);
    } else {
      read_tokens(File::open(part->path), part->layout, start, piece);
    }
    first += piece.size();
    into = into.subspan(piece.size());
  }
}

void WindowDataset::read(size_t index, Sample& sample) const {
  if (index >= summary_.samples) throw Error("there is no sample {} among {}.", index, summary_.samples);
  const size_t first = index * seq_len_;
  sample.tokens.resize(std::min(seq_len_, summary_.tokens - first) + 1);
  read_ids(first, sample.tokens);
  sample.labels.assign(sample.tokens.begin() + 1, sample.tokens.end());
  sample.tokens.pop_back();
}

std::uint64_t WindowDataset::hash_ids(std::span<const Range> ranges) const {
  constexpr size_t kIdsAtOnce = 64 * kKiB;
  Hasher hasher;
  hasher.add(std::as_bytes(std::span(&id_count_, 1)));
  std::vector<Token> ids;
  for (const Range range : ranges) {
    for (size_t first = range.begin; first < range.end; first += ids.size()) {
      ids.resize(std::min(kIdsAtOnce, range.end - first));
      read_ids(first, ids);
      hasher.add(std::as_bytes(std::span(ids)));
    }
  }
  return hasher.value();
}

std::uint64_t WindowDataset::fingerprint() const {
  return fingerprint_ ? *fingerprint_ : fingerprint_.emplace(hash_ids(std::array{Range{0, id_count_}}));
}

}  // namespace stagecoach
