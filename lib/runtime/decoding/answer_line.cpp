#include "runtime/decoding/answer_line.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/json.h"
#include "text/value_json.h"

namespace stagecoach {

std::string name_beside_answer(std::string name, FunctionRef<bool(const std::string&)> is_field) {
  constexpr std::array kAnswerKeys{"output", "confidence", "finish_reason", "reasoning"};
  for (bool taken = std::ranges::count(kAnswerKeys, name) > 0; taken; taken = is_field(name)) {
    name.insert(0, "expected_");
  }
  return name;
}

std::string_view finish_reason(const Answer& answer) {
  return answer.finish == FinishReason::kStop ? "stop" : "length";
}

std::string confidence_of(const Answer& answer, const char* absent) {
  return std::isnan(answer.confidence) ? absent : fmt::format("{:.6g}", static_cast<float>(answer.confidence));
}

std::string json_line_start(const Value& fields) {
  const auto is_field = [&](const std::string& name) { return !fields[name].is_undefined(); };
  std::string text = "{";
  for (const auto& [key, value] : fields.dict()) {
    text.append(to_json(name_beside_answer(key.string(), is_field))).append(": ").append(to_json(value)).append(", ");
  }
  return text + "\"output\": ";
}

std::string json_line_rest(const Answer& answer, bool is_json) {
  return fmt::format("{}, \"confidence\": {}, \"finish_reason\": \"{}\"{}}}\n",
                     !is_json              ? dump_json(answer.text)
                     : answer.text.empty() ? "null"
                                           : answer.text,
                     confidence_of(answer, "null"), finish_reason(answer),
                     answer.reasoning.empty() ? "" : ", \"reasoning\": " + dump_json(answer.reasoning));
}

}  // namespace stagecoach
