#pragma once

#include <array>
#include <cstdint>

#include "base/function_ref.h"
#include "base/threads.h"
#include "text/tokenizer.h"
#include "text/value.h"

namespace stagecoach {

class ExampleEncoder;
struct Example;
struct Sample;
class RecordReader;
struct DataOptions;
struct Reading;
struct RecordSource;

/// The steps from files to ids that a caller may replace. This class has the usual ones. Any number of threads may use
/// one at once.
class Dialect {
 public:
  virtual ~Dialect() = default;

  static std::shared_ptr<const Dialect> usual();

  /// The options of a job's training and validation data, before either is opened.
  virtual DataOptions settle(const DataOptions& options, const Threads& threads) const;
  /// How one of the files is read.
  virtual Reading reading_of(const fs::path& path, const Reading& given) const;
  virtual std::unique_ptr<RecordReader> open_records(const RecordSource& source) const;
  /// A list or an object that a record holds as a string.
  virtual Value unpack(std::string_view text, std::string_view where) const;
  /// The keys by which a turn says whether it is learnt.
  virtual std::span<const char* const> learning_keys() const;
  /// How many of an example's ids are kept, where there is room for `most`. 0 leaves it out.
  virtual size_t kept_ids(const Example& example, size_t most) const;
  /// For a sample whose record's prompt has `prompt_hash`: what `Dataset::prompt_key` gives.
  virtual std::array<std::uint64_t, 2> prompt_key(std::uint64_t prompt_hash, FunctionRef<Sample()> sample) const;

  virtual Tokenizer load_tokenizer(const DataOptions& options) const;
  /// `options` must outlive it.
  virtual std::unique_ptr<ExampleEncoder> make_encoder(const DataOptions& options) const;
};

}  // namespace stagecoach
