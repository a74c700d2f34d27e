#include "data/dialect.h"

#include <array>

#include "data/containers/record_reader.h"
#include "data/dataset.h"
#include "data/example_encoder.h"
#include "data/records/cell_value.h"
#include "data/records/remembered_columns.h"

namespace stagecoach {

std::shared_ptr<const Dialect> Dialect::usual() {
  static const auto kUsual = std::make_shared<const Dialect>();
  return kUsual;
}

DataOptions Dialect::settle(const DataOptions& options, const Threads& /*threads*/) const { return options; }

Reading Dialect::reading_of(const fs::path& path, const Reading& given) const {
  Reading reading = given;
  if (given.columns_may_be_absent && !has_named_columns(path, given)) {
    reading.columns.clear();
    reading.prompt_format.clear();
  }
  return with_remembered_columns(path, reading);
}

std::unique_ptr<RecordReader> Dialect::open_records(const RecordSource& source) const {
  switch (const DataFormat format = format_of(source.path, source.reading)) {
    case DataFormat::kText:
      return open_lines(source);
    case DataFormat::kCsv:
      return open_csv(source, find_csv_layout(source));
    case DataFormat::kWorkbook:
      return open_workbook(source);
    case DataFormat::kParquet:
      return open_parquet(source);
    case DataFormat::kArrow:
      return open_arrow(source);
    default:
      return open_json(source, format == DataFormat::kJsonLines);
  }
}

Value Dialect::unpack(std::string_view text, std::string_view where) const {
  const std::optional<Value> value = value_in_cell(text);
  return value ? *value : parse_value(text, where);
}

std::span<const char* const> Dialect::learning_keys() const {
  static constexpr std::array kKeys{"weight",      "train",     "training",       "loss",
                                    "loss_weight", "loss_mask", "step_loss_mask", "trainable"};
  return kKeys;
}

size_t Dialect::kept_ids(const Example& example, size_t most) const {
  if (example.ids.size() <= most) return example.ids.size();
  size_t kept = 0;
  for (const Range answer : example.targets) kept = answer.end <= most ? answer.end : kept;
  return kept;
}

PromptKey Dialect::prompt_key(std::uint64_t prompt_hash, FunctionRef<Sample()> /*sample*/) const {
  return {prompt_hash, 0};
}

Tokenizer Dialect::load_tokenizer(const DataOptions& options) const {
  return Tokenizer::load(options.model_folder, options.vocab_size);
}

std::unique_ptr<ExampleEncoder> Dialect::make_encoder(const DataOptions& options) const {
  return std::make_unique<ExampleEncoder>(options);
}

}  // namespace stagecoach
