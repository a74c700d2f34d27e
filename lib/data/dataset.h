#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/file.h"
#include "base/threads.h"
#include "data/reading.h"

namespace stagecoach {

/// The width of the ids in a token file that has no header.
enum class TokenDtype { kAuto, kUint16, kUint32, kUint64 };

struct DataOptions {
  std::vector<fs::path> files;
  fs::path model_folder;  ///< empty for a preset
  size_t vocab_size = 0;
  size_t seq_len = 0;
  TokenDtype token_dtype = TokenDtype::kAuto;
  std::string chat_template{};   ///< empty: the model's own
  bool keep_short_tail = false;  ///< plain text ends with a window shorter than `seq_len`, so that every token counts
  std::string flag = "--data";   ///< names the files in errors
  bool listed_tokens = true;     ///< as `Tokenizer::load` takes it
  Reading reading{};
};

inline constexpr Token kNoTarget = -1;

/// One sequence. Position i reads `tokens[i]` and predicts `labels[i]`, unless that is `kNoTarget`.
struct Sample {
  std::vector<Token> tokens;
  std::vector<Token> labels;
  /// Unless this is 0, it is a preference: the chosen sequence, and from here on the rejected one.
  size_t rejected_from = 0;
};

struct DataSummary {
  size_t samples = 0;
  size_t tokens = 0;  ///< positions, over all samples
  size_t targets = 0;
  size_t longest_sample = 0;
  bool examples = false;               ///< prompts with completions, or chats; otherwise windows of plain text
  size_t cut_examples = 0;             ///< longer than `seq_len`, whether or not a target was left
  size_t examples_without_target = 0;  ///< these are not samples
  std::optional<Token> stop_token;     ///< what examples or chats are trained to end with, if that is one token
  std::string chat_template;           ///< the name of the one that chats were written with; empty if there are none
  std::string replacing_template{};    ///< its Jinja, unless it is the model's own
  std::vector<std::string> warnings{};
  bool preferences = false;  ///< each sample is then a pair of examples
};

/// What one of its samples is called.
inline std::string_view sample_kind(const DataSummary& summary) {
  return summary.preferences ? "pair" : summary.examples ? "example" : "sequence";
}

/// Samples on disk, read as they are needed.
class Dataset {
 public:
  virtual ~Dataset() = default;

  virtual const DataSummary& summary() const = 0;
  /// Reuses the vectors of `sample`.
  virtual void read(size_t index, Sample& sample) const = 0;
  /// A hash of all the tokens and targets, whatever files and formats they came from.
  virtual std::uint64_t fingerprint() const = 0;
  /// As snapshots of formats 1 and 2 hold it. They knew plain text of over 16 Mi tokens only by samples.
  virtual std::uint64_t sampled_fingerprint() const { return fingerprint(); }
};

/// Tokenizes and checks all the files: whatever is wrong with them is an `InputError` here, not in a later read.
std::unique_ptr<Dataset> open_dataset(const DataOptions& options, const Threads& threads);

/// Whether the first file starts with an example or a chat. Reads one record.
bool holds_examples(const std::vector<fs::path>& files, const Reading& reading = {});

}  // namespace stagecoach
