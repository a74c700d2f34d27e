#pragma once

#include <optional>
#include <span>
#include <vector>

#include "data/corpus.h"
#include "data/dataset.h"

namespace stagecoach {

/// Plain text and token files as one run of ids. For sequence length T, sample i is ids [i·T, i·T + T].
class WindowDataset final : public Dataset {
 public:
  explicit WindowDataset(Corpus& corpus);

  const DataSummary& summary() const override { return summary_; }
  void read(size_t index, Sample& sample) const override;
  std::uint64_t fingerprint() const override;
  std::uint64_t partial_fingerprint(IdChoice choice) const override { return hash_ids(choice(id_count_)); }

 private:
  /// A token file, or a stretch of `tokenized_`.
  struct Part {
    size_t first = 0;  // among all the ids
    TokenLayout layout;
    fs::path path;             // empty for a stretch of `tokenized_`
    std::optional<File> file;  // empty too when so many are open that this one is opened for each read
  };

  void add_token_file(File file, const TokenLayout& layout, size_t vocab_size);
  void add_tokenized(std::span<const Token> ids, size_t width);
  void read_ids(size_t first, std::span<Token> into) const;

  /// Of the count of ids, and of those in `ranges`.
  std::uint64_t hash_ids(std::span<const Range> ranges) const;

  mutable std::optional<std::uint64_t> fingerprint_;
  std::optional<File> tokenized_;
  std::vector<Part> parts_;
  size_t id_count_ = 0;
  size_t seq_len_;
  DataSummary summary_;
};

}  // namespace stagecoach
