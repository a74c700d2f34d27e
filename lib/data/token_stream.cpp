#include "data/token_stream.h"

#include <limits>

#include "base/error.h"
#include "base/publish.h"
#include "base/units.h"
#include "data/corpus.h"

namespace stagecoach {
namespace {

void require_token_file_place(const DataOptions& options, const fs::path& out) {
  std::error_code ignored;
  for (const fs::path& input : options.files) {
    if (!fs::equivalent(input, out, ignored)) continue;
    throw InputError("--out {} is one of the files of {}. Name another file.", out.string(), options.flag);
  }
  require_writable(out, "--out");
  if (fs::is_other(out, ignored)) throw InputError("--out {} is a pipe or a device. Name a file.", out.string());
  if (extension_of(out) != ".bin") {
    throw InputError("--out {} must end in .bin to be read as a token file.", out.string());
  }
}

}  // namespace

void for_each_token(const DataOptions& options, const Threads& threads, FunctionRef<void(std::span<const Token>)> visit,
                    DataWarnings* warnings) {
  Corpus corpus(options, threads);
  if (corpus.holds_examples()) {
    corpus.for_each_example(options.files, [&](std::span<const Example> sequences) {
      for (const Example& sequence : sequences) visit(sequence.ids);
    });
  } else {
    corpus.for_each_plain(
        options.files,
        [&](const File& file, const TokenLayout& layout) { scan_tokens(file, layout, options.vocab_size, visit); },
        visit);
  }
  if (!warnings) return;
  for (const std::string& line : corpus.warnings()) warnings->add(line);
}

size_t write_token_file(const DataOptions& options, const Threads& threads, const fs::path& out,
                        DataWarnings* warnings) {
  constexpr size_t kMostIds = std::numeric_limits<std::int32_t>::max();
  require_token_file_place(options, out);
  const size_t width = id_width(options.vocab_size);
  size_t count = 0;
  publish_file(out, [&](File& file) {
    std::vector<std::int32_t> header = llmc_header(0, width);
    file.append(std::as_bytes(std::span(header)));
    for_each_token(
        options, threads,
        [&](std::span<const Token> ids) {
          count += ids.size();
          if (count > kMostIds) {
            throw InputError("--out {}: an llm.c file holds at most {} tokens. Tokenize fewer files at a time.",
                             out.string(), format_count(kMostIds));
          }
          append_tokens(file, ids, width);
        },
        warnings);
    header = llmc_header(static_cast<std::int32_t>(count), width);
    file.write(0, std::as_bytes(std::span(header)));
  });
  return count;
}

}  // namespace stagecoach
