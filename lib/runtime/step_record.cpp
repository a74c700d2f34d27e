#include "runtime/step_record.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/strings.h"
#include "base/text_reader.h"
#include "base/text_writer.h"

namespace stagecoach {

namespace {

constexpr std::string_view kValidationPrefix = "val_";
constexpr std::string_view kSourcePrefix = "loss/";

StepRecord from_json_line(std::string_view line) {
  auto json = nlohmann::ordered_json::parse(line);
  const auto take = [&](const char* key) {
    nlohmann::ordered_json value = json.at(key);
    json.erase(key);
    return value;
  };
  StepRecord record{take("step"),       take("loss"),       take("grad_norm"),
                    take("lr"),         take("batch_size"), take("microbatch_size"),
                    take("tokens"),     take("seconds"),    take("memory_usage"),
                    take("performance")};
  if (json.contains("computed_tokens")) record.computed_tokens = take("computed_tokens");
  if (json.contains("val_loss")) record.validation_loss = take("val_loss").get<double>();
  for (const auto& metric : json.items()) {
    const bool held_out = metric.key().starts_with(kValidationPrefix);
    (held_out ? record.validation_metrics : record.metrics)
        .push_back({metric.key().substr(held_out ? kValidationPrefix.size() : 0), metric.value()});
  }
  return record;
}

}  // namespace

Metric Metric::loss_of(const std::string& source, double loss) { return {std::string(kSourcePrefix) + source, loss}; }

bool Metric::is_of_source() const { return name.starts_with(kSourcePrefix); }

std::string Metric::label() const {
  return is_of_source() ? "loss on " + without_prefix(name, kSourcePrefix) : replace_all(name, "_", " ");
}

std::string Metric::shown() const {
  if (is_of_source()) return fmt::format("{:.4f}", value);
  return name.ends_with("accuracy") || name.ends_with("agreement") || name.ends_with("_f1") ||
                 name.starts_with("recall")
             ? fmt::format("{:.1f}%", 100 * value)
             : fmt::format("{:.3f}", value);
}

std::string describe_metrics(const Metrics& metrics) {
  std::string text;
  for (const Metric& metric : metrics) text += (text.empty() ? "" : ", ") + metric.label() + " " + metric.shown();
  return text;
}

ValidationLosses validation_losses(std::optional<double> initial, const History& history) {
  ValidationLosses losses;
  if (initial) losses.emplace_back(0, *initial);
  for (const StepRecord& record : history) {
    if (record.validation_loss) losses.emplace_back(record.step, *record.validation_loss);
  }
  return losses;
}

std::string to_json_line(const StepRecord& record) {
  nlohmann::ordered_json json = {{"step", record.step},
                                 {"loss", record.loss},
                                 {"grad_norm", record.grad_norm},
                                 {"lr", record.learning_rate},
                                 {"batch_size", record.batch_size},
                                 {"microbatch_size", record.microbatch_size},
                                 {"tokens", record.tokens},
                                 {"computed_tokens", record.computed_tokens},
                                 {"seconds", record.seconds},
                                 {"memory_usage", record.memory_usage},
                                 {"performance", record.performance}};
  if (record.validation_loss) json["val_loss"] = *record.validation_loss;
  for (const Metric& metric : record.metrics) json[metric.name] = metric.value;
  for (const Metric& metric : record.validation_metrics) {
    json[std::string(kValidationPrefix) + metric.name] = metric.value;
  }
  return json.dump();
}

void write_history(File& file, const History& history, Range steps) {
  TextWriter writer(file);
  auto record = std::ranges::lower_bound(history, steps.begin, {}, &StepRecord::step);
  for (; record != history.end() && record->step < steps.end; ++record) writer.write(to_json_line(*record) + "\n");
  writer.flush();
}

History read_history(const fs::path& path) {
  History history;
  TextReader reader(path);
  for (std::string text; reader.read(text);) {
    size_t start = 0;
    for (size_t end = 0; (end = text.find('\n', start)) != std::string::npos; start = end + 1) {
      history.push_back(from_json_line(std::string_view(text).substr(start, end - start)));
    }
    text.erase(0, start);
  }
  return history;
}

}  // namespace stagecoach
