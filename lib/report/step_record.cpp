#include "report/step_record.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/text_reader.h"
#include "base/text_writer.h"

namespace stagecoach {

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
                                 {"seconds", record.seconds},
                                 {"memory_usage", record.memory_usage},
                                 {"performance", record.performance}};
  if (record.validation_loss) json["val_loss"] = *record.validation_loss;
  if (record.rewards) {
    json["reward_margin"] = record.rewards->margin;
    json["reward_accuracy"] = record.rewards->accuracy;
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
      const Json json = parse_json(std::string_view(text).substr(start, end - start), path.string());
      history.push_back({json.at("step"), json.at("loss"), json.at("grad_norm"), json.at("lr"), json.at("batch_size"),
                         json.at("microbatch_size"), json.at("tokens"), json.at("seconds"), json.at("memory_usage"),
                         json.at("performance")});
      if (json.contains("val_loss")) history.back().validation_loss = json["val_loss"].get<double>();
      if (json.contains("reward_margin")) {
        history.back().rewards = Rewards{json["reward_margin"], json.at("reward_accuracy")};
      }
    }
    text.erase(0, start);
  }
  return history;
}

}  // namespace stagecoach
