#include "e2e/training.h"

#include <doctest/doctest.h>

#include "base/strings.h"

namespace stagecoach::test {

namespace {

Json oracle_steps(const Json& report, std::string_view answers_case) {
  Json answers = parse_json(read_bytes(oracle(answers_case) + "/steps.json", kMiB), "steps.json");
  REQUIRE(report["steps"].size() == answers.size());
  return answers;
}

void check_rounded_steps(const Json& report, std::string_view answers_case, const char* precision, double loss_drift) {
  INFO(std::string(answers_case));
  const Json answers = oracle_steps(report, answers_case);
  CHECK(report["precision"] == precision);
  for (size_t index = 0; index < answers.size(); ++index) {
    const auto drift = [&](const char* key) {
      return std::abs(report["steps"][index][key].get<double>() / answers[index][key].get<double>() - 1);
    };
    CHECK(drift("loss") < loss_drift);
    CHECK(drift("grad_norm") < 10 * loss_drift);
  }
}

}  // namespace

std::string oracle(std::string_view name) { return fixture("oracle") / name; }

Words oracle_training(std::string_view model_case, std::string_view data) {
  return {"train",
          "--model",
          oracle(model_case) + "/model",
          "--data",
          oracle(data),
          "--steps",
          "3",
          "--batch-size",
          "7",
          "--seq-len",
          "19",
          "--lr",
          "1e-3",
          "--lr-schedule",
          "constant",
          "--shuffle",
          "off",
          "--threads",
          "1"};
}

Json train(const Words& words) {
  const Scratch scratch;
  const Outcome outcome = run(words + Words{"--report", scratch / "report.json"});
  INFO(join(words, " "), "\n", outcome.out, outcome.err);
  REQUIRE(outcome.status == 0);
  return read_json_object(scratch / "report.json");
}

void check_steps(const Json& report, std::string_view answers_case) {
  const Json answers = oracle_steps(report, answers_case);
  for (size_t index = 0; index < answers.size(); ++index) {
    const auto figure = [&](const Json& steps, const char* key) { return steps[index][key].get<double>(); };
    CHECK(std::abs(figure(report["steps"], "loss") - figure(answers, "loss")) < 1e-4);
    CHECK(std::abs(figure(report["steps"], "grad_norm") / figure(answers, "grad_norm") - 1) < 1e-3);
  }
}

void check_bf16_steps(const Json& report, std::string_view answers_case) {
  check_rounded_steps(report, answers_case, "bf16", 0.002);
}

void check_int8_steps(const Json& report, std::string_view answers_case) {
  check_rounded_steps(report, answers_case, "int8", 0.005);
}

void check_failure(const Outcome& outcome, int status, const Words& parts) {
  INFO(outcome.err);
  CHECK(outcome.status == status);
  REQUIRE(outcome.errors().size() == 1);
  for (const std::string& part : parts) {
    INFO(part);
    CHECK(contains(outcome.errors().front(), part));
  }
}

}  // namespace stagecoach::test
