// Several sources in one run: their weights, and the validation loss of each.

#include "e2e/commands.h"

namespace stagecoach::test {
namespace {

struct TwoSources {
  TwoSources() {
    std::string sums = "question,answer\n";
    for (size_t number = 0; number < 40; ++number) sums += fmt::format("{} + 1 =, {}\n", number, number + 1);
    files.write("sums/train.csv", sums);
    files.write("sums/test.csv", "question,answer\n77 + 1 =, 78\n98 + 1 =, 99\n");
  }

  Scratch files;
};

Words mixing(const Words& data) {
  return Words{"train", "--model", oracle("llama/model"), "--data"} + data +
         flags(
             "--columns prompt=question,completion=answer --batch-size 7 --microbatch-size 2 --lr 1e-3 --lr-schedule "
             "constant --threads 1");
}

}  // namespace

TEST_CASE_FIXTURE(TwoSources, "the validation loss of each source is what eval gives for it alone") {
  const Words data{oracle("examples/examples.jsonl"), files / "sums"};
  const Json report = train(stagecoach_on(2) + mixing(data) + Words{"--out", files / "run", "--val-data"} + data +
                            flags("--data-weights 3,1 --steps 4"));
  const auto evaluated = [&](const Words& some) {
    return json_of(stagecoach_on(0) + Words{"eval", "--model", files / "run/model", "--data"} + some);
  };
  const Json& last = report["steps"].back();
  INFO(last.dump());
  CHECK(last["val_loss/examples.jsonl"].get<double>() == doctest::Approx(evaluated({data[0]})["loss"].get<double>()));
  CHECK(last["val_loss/sums"].get<double>() ==
        doctest::Approx(evaluated({files / "sums/test.csv"})["loss"].get<double>()));
  CHECK(last["val_loss"].get<double>() == doctest::Approx(evaluated(data)["loss"].get<double>()));
}

TEST_CASE_FIXTURE(TwoSources, "a mixture has one hash across splits and a resume, which keeps its weights") {
  const Words training = mixing({oracle("examples/examples.jsonl"), files / "sums", oracle("text.txt")}) +
                         flags("--seq-len 64 --val-split 0.2 --eval-every 2 --data-weights");
  const Json unbroken = train(stagecoach_on(0) + training + flags("2,1,1 --steps 6"));
  CHECK(unbroken["steps"].back().contains("val_loss/text.txt"));
  const Words saving{"--resume", "--out", files / "run"};
  train(stagecoach_on(3) + training + flags("2 1 1 --steps 3") + saving);
  const Json resumed = train(stagecoach_on(2) + training + flags("2, 1, 1 --steps 6") + saving);
  CHECK(resumed["weights_hash"] == unbroken["weights_hash"]);
  CHECK(resumed["steps"].back()["val_loss/sums"] == unbroken["steps"].back()["val_loss/sums"]);
  check_failure(run(stagecoach_on(0) + training + flags("1,1,1 --steps 8") + saving), 2, {"--data-weights"});
  check_failure(run(stagecoach_on(0) + training + flags("1,1")), 2, {"--data-weights", "3"});
}

}  // namespace stagecoach::test
