#include <doctest/doctest.h>

#include "e2e/commands.h"
#include "e2e/weights.h"
#include "schedules/csv.h"
#include "schedules/generators.h"
#include "schedules/random_schedule.h"

namespace stagecoach::test {
namespace {

Words schedule_command(std::string_view options) { return stagecoach_on(0) + Words{"schedule"} + flags(options); }

Words from_file(const Scratch& scratch, const std::string& csv) { return {"--schedule", scratch.write("s.csv", csv)}; }

}  // namespace

TEST_CASE("random valid schedules give PyTorch's gradients") {
  const Scratch scratch;
  for (size_t seed = 0; seed < 8; ++seed) {
    const size_t ranks = 2 + seed % 3;
    const size_t size = 1 + seed / 3;
    const std::string model = seed % 2 == 0 ? "gpt2-tied" : "llama";
    const std::string csv = to_csv(random_schedule(seed, ranks, ranks + seed % 7, ceil_div(7, size)));
    INFO(csv);
    const Words options{"--microbatch-size", std::to_string(size), "--checkpoint-activations",
                        seed % 4 < 2 ? "off" : "full"};
    check_gradients(first_gradients(stagecoach_on(ranks) + oracle_training(model) + from_file(scratch, csv) + options),
                    model);
  }
}

TEST_CASE("random valid schedules finish over TCP with tensors too large to send eagerly") {
  // 256 sequences of 35 tokens of width 15 are 525 KiB.
  const Scratch scratch;
  const Words training = oracle_training("gpt2-tied") + Words{"--data"} + Words(7, oracle("text.txt")) +
                         flags("--seq-len 35 --batch-size 768 --microbatch-size 256");
  const Weights expected = first_gradients(stagecoach_on(0) + training);
  for (size_t ranks = 2; ranks <= 4; ++ranks) {
    const std::string csv = to_csv(random_schedule(100 + ranks, ranks, ranks + 3, 3));
    INFO(csv);
    check_gradients(first_gradients(stagecoach_on(ranks, over_tcp()) + training + from_file(scratch, csv)), expected);
  }
}

TEST_CASE("the example schedules train as PyTorch does") {
  size_t examples = 0;
  for (const fs::directory_entry& file : fs::directory_iterator(source_path("schedules/examples"))) {
    INFO(file.path());
    const Schedule schedule = parse_csv(read_bytes(file.path(), kMiB), "example");
    const std::string size = std::to_string(ceil_div(7, schedule.microbatches()));
    check_steps(train(stagecoach_on(schedule.ranks()) + oracle_training("gpt2-tied") +
                      Words{"--schedule", file.path(), "--microbatch-size", size}),
                "gpt2-tied");
    ++examples;
  }
  CHECK(examples > 0);
}

TEST_CASE("a file that a spreadsheet saved trains as the built-in schedule does, through a short last batch") {
  const Scratch scratch;
  std::string saved = "\xef\xbb\xbf";
  for (const char letter : lower_case(output_of(schedule_command("zb-v --ranks 2 --microbatches 4 --csv")))) {
    saved += letter == ',' ? "; " : letter == '\n' ? ";;\r\n" : std::string(1, letter);
  }
  // The epoch's 208 sequences end with a batch of 8, which is one microbatch.
  const Words training = stagecoach_on(2) + oracle_training("gpt2-tied") +
                         flags("--batch-size 100 --microbatch-size 25 --steps 4 --schedule zb-v");
  const Json report = train(training + from_file(scratch, saved));
  CHECK(report["steps"][2]["batch_size"] == 8);
  CHECK(report["weights_hash"] == train(training)["weights_hash"]);
}

TEST_CASE("a broken schedule is refused by its cells") {
  const Scratch scratch;
  const Words training = stagecoach_on(2) + oracle_training("gpt2-tied") + flags("--microbatch-size 4");
  const std::string last = "1F0,1B0,1F1,1B1\n";
  for (const auto& [csv, parts] : std::vector<std::pair<std::string, Words>>{
           {"0F0,0F1,0B1\n" + last, {"0B0", "missing"}},
           {"0F0,0F1,0F1,0B0,0B1\n" + last, {"0F1", "repeated"}},
           {"0B0,0F0,0F1,0B1\n" + last, {"0B0 comes before 0F0"}},
           {"0F0,0F1,0B0\n0B1," + last, {"stage 0 is on two ranks", "0B1"}},
           {"0F0,0B0,0F1,0B1\n1F0,1F1,1B0,1B1\n", {"deadlock", "rank 0 is at 0B0", "rank 1 is at 1F1"}},
           {"0F0,0B0\n1F0,1B0\n", {"1 microbatch", "2 microbatches"}},
           {"0F0,0B0,0F1,0B1\n", {"1 rank", "2 ranks"}},
           {"0F0,0X1\n" + last, {"0X1"}},
           {"", {"no actions"}}}) {
    check_failure(run(training + from_file(scratch, csv)), 2, parts + Words{"s.csv"});
  }
}

TEST_CASE("a random schedule that lacks a cell or repeats one is refused") {
  const Scratch scratch;
  for (size_t seed = 0; seed < 8; ++seed) {
    Schedule schedule = random_schedule(seed, 3, 5, 4);
    std::vector<Action>& row = schedule.actions[seed % 3];
    const auto cell = row.begin() + static_cast<std::ptrdiff_t>(seed * 5 % row.size());
    const Action action = *cell;
    seed % 2 == 0 ? row.erase(cell) : row.insert(cell, action);
    check_failure(run(stagecoach_on(0) + Words{"schedule"} + from_file(scratch, to_csv(schedule))), 2,
                  {"s.csv", to_string(action)});
  }
}

TEST_CASE("a rank holds as many microbatches as its schedule says") {
  const Words training = stagecoach_on(2) + oracle_training("gpt2-tied") + flags("--batch-size 16 --microbatch-size 1");
  const auto report_under = [&](const std::string& name) { return train(training + Words{"--schedule", name}); };
  const Json gpipe = report_under("gpipe")["per_rank"];
  const Json one_f_one_b = report_under("1f1b")["per_rank"];
  CHECK(gpipe[0]["peak_in_flight"] == 16);
  CHECK(one_f_one_b[0]["peak_in_flight"] == 2);
  CHECK(one_f_one_b[1]["peak_in_flight"] == 1);
  CHECK(2 * one_f_one_b[0]["peak_activation_bytes"].get<size_t>() < gpipe[0]["peak_activation_bytes"].get<size_t>());
  CHECK(report_under("zb-v")["per_rank"][0]["peak_in_flight"] <= 2);
}

TEST_CASE("the schedule command meets the published bounds") {
  struct Bound {
    std::string name;
    double idle;
    double held;
  };
  for (const Bound& bound : std::vector<Bound>{{"gpipe", 9, 12},
                                               {"1f1b", 9, 4},
                                               {"interleaved", 4.5, 5.5},
                                               {"zb-h1", 3, 4},
                                               {"zb-v", 1.5, 4},
                                               {"v-half", 4.5, 3},
                                               {"auto", 1.5, 4}}) {
    INFO(bound.name);
    const Json found = json_of(schedule_command("--ranks 4 --microbatches 12 --schedule " + bound.name));
    const double makespan = found["makespan"];
    CHECK(makespan > 36);
    CHECK(makespan <= 36 + bound.idle);
    CHECK(found["bubble_fraction"].get<double>() == doctest::Approx(1 - 36 / makespan));
    CHECK(found["peak_in_flight"].size() == 4);
    CHECK(std::ranges::max(found["peak_in_flight"].get<std::vector<double>>()) <= bound.held);
  }
}

TEST_CASE("the schedule command draws, and takes costs") {
  const Scratch scratch;
  const Words command = schedule_command("1f1b --ranks 2 --microbatches 2");
  CHECK(output_of(command + Words{"--csv"}) == "0F0,0F1,0B0,0B1\n1F0,1B0,1F1,1B1\n");
  CHECK(contains(output_of(command + Words{"--svg", scratch / "s.svg"}), "makespan 9, idle 33.3%"));
  CHECK(contains(read_bytes(scratch / "s.svg", kMiB), "</svg>"));
  CHECK(json_of(command + flags("--forward-cost 2 --input-cost 3 --weight-cost 0"))["makespan"] == 15);
  check_failure(run(schedule_command("1f1b --ranks 2")), 2, {"--microbatches"});
  check_failure(run(schedule_command("zb-v --ranks 1000000 --microbatches 1000000")), 2, {"ranks", "too many"});
}

TEST_CASE("--trace holds each rank's actions in the schedule's order, with none overlapping") {
  const Scratch scratch;
  const Schedule schedule = random_schedule(7, 2, 4, 4);
  train(stagecoach_on(2) + oracle_training("llama") + from_file(scratch, to_csv(schedule)) +
        Words{"--microbatch-size", "2", "--trace", scratch / "trace.json"});
  const Json trace = read_json_object(scratch / "trace.json");
  for (size_t rank = 0; rank < 2; ++rank) {
    Words step;
    for (const Action& action : schedule.actions[rank]) step.push_back(to_string(action));
    step.emplace_back("optimizer");
    Words names;
    double free_from = std::numeric_limits<double>::lowest();
    for (const Json& event : trace["traceEvents"]) {
      if (event["pid"] != rank || event["ph"] != "X") continue;
      CHECK(event["args"]["step"] == 1 + names.size() / step.size());
      names.push_back(event["name"]);
      // Times are rounded to a tenth of a microsecond.
      CHECK(event["ts"].get<double>() > free_from - 0.2);
      CHECK(event["dur"] >= 0);
      free_from = event["ts"].get<double>() + event["dur"].get<double>();
    }
    CHECK(names == step + step + step);
  }
}

TEST_CASE("a trace that is full says at which step it ends") {
  const Scratch scratch;
  const Words training = stagecoach_on(0) + oracle_training("llama") + Words{"--trace", scratch / "trace.json"} +
                         flags("--seq-len 1 --batch-size 1000 --microbatch-size 1 --schedule zb-v --steps");
  CHECK(!contains(run(training + Words{"1"}).err, "--trace"));
  const Outcome outcome = run(training + Words{"8"});
  const size_t last = read_json_object(scratch / "trace.json")["traceEvents"].back()["args"]["step"];
  CHECK(last < 8);
  CHECK(contains(outcome.err, "whole only up to step " + std::to_string(last) + "."));
}

}  // namespace stagecoach::test
