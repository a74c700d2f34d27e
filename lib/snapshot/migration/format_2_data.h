#pragma once

#include <algorithm>

#include "data/example_encoder.h"

namespace stagecoach {

/// How a run that began under snapshot format 2 reads its data. Where that release took what is now refused, the files
/// are shown to today's readers without the cause.
class Format2Dialect : public Dialect {
 public:
  Reading reading_of(const fs::path& path, const Reading& given) const override;
  std::unique_ptr<RecordReader> open_records(const RecordSource& source) const override;
  Value unpack(std::string_view text, std::string_view where) const override;
  std::span<const char* const> learning_keys() const override;
  /// It cut an example wherever the room ended.
  size_t kept_ids(const Example& example, size_t most) const override { return std::min(example.ids.size(), most); }
  /// It kept only exact copies on one side of a split.
  PromptKey prompt_key(std::uint64_t prompt_hash, FunctionRef<Sample()> sample) const override;
  std::unique_ptr<ExampleEncoder> make_encoder(const DataOptions& options) const override;

 protected:
  /// Leaves out of a record what that release did not look at.
  virtual Value revise(const Value& fields, const Reading& reading) const;
};

class Format2Encoder : public ExampleEncoder {
 public:
  using ExampleEncoder::ExampleEncoder;

  void prepare_for(ParsedRecord& record, DataWarnings& warnings) override { template_for(record, warnings); }

 protected:
  static WrittenChat write(const ChatTemplate& chats, const Chat& chat);
  /// It wrote and tokenized a chat whole, as one sequence.
  std::vector<Example> encode_chat(const ChatTemplate& chats, const Chat& chat) const override;
};

}  // namespace stagecoach
