// Folders and patterns as data, and several sources in one run.

#include <doctest/doctest.h>

#include <numeric>

#include "data/mixture.h"
#include "helpers.h"

namespace stagecoach::test {
namespace {

class DataFolder {
 public:
  DataFolder(std::initializer_list<const char*> names) {
    for (const char* name : names) scratch_.write(name, "{}");
  }

  FoundFiles find(WantedSplit wanted = WantedSplit::kTraining, const char* word = "") const {
    return find_data_files(std::array{scratch_ / word}, wanted, DataFormat::kAuto, "--data");
  }
  std::string names(WantedSplit wanted = WantedSplit::kTraining, const char* word = "") const {
    std::vector<std::string> names;
    for (const fs::path& file : find(wanted, word).files) names.push_back(file.lexically_relative(scratch_.path()));
    return join(names, " ");
  }
  std::string refusal() const {
    return message_of<InputError>([&] { find(); });
  }
  const Scratch& scratch() const { return scratch_; }

 private:
  Scratch scratch_;
};

TEST_CASE("a folder gives its data files in sorted order") {
  const DataFolder folder{"b.csv",          "a/z.jsonl",   "B.jsonl.gz",
                          ".a.csv",         ".git/a.json", "~$b.xlsx",
                          "__MACOSX/b.csv", "README.md",   "run/model.safetensors",
                          "run/config.json"};
  CHECK(folder.names() == "B.jsonl.gz a/z.jsonl b.csv");
  CHECK(folder.find().warnings.empty());
  CHECK(folder.names(WantedSplit::kTraining, "*.csv") == "b.csv");
  CHECK(folder.names(WantedSplit::kTraining, "**/*.jsonl*") == "B.jsonl.gz a/z.jsonl");
  CHECK(lies_among_data(folder.scratch() / "a/b/new.csv", folder.scratch() / "**/*.csv"));
  for (const char* name : {"picture.png", "prepare.py", "run.log"}) folder.scratch().write(name, std::string(99, 'x'));
  CHECK(contains(join(folder.find().warnings, ""), "leaves out 3 files of another kind: picture.png"));
  folder.scratch().write("book.txt", std::string(99, 'x'));
  CHECK(contains(folder.refusal(), "both text and records"));
  CHECK(DataFolder{"a.py", "b.png", "config.json"}.names() == "a.py");
  CHECK(contains(DataFolder{"a.csv", "a.jsonl.gz"}.refusal(), "may be the same records"));
  CHECK(contains(DataFolder{".hidden.txt"}.refusal(), "holds no data"));
}

TEST_CASE("no held-out split is trained on in silence") {
  const DataFolder cloned{"data/train-00000-of-00002.parquet", "data/train-00001-of-00002.parquet",
                          "data/test-00000-of-00001.parquet", "data/validation-00000-of-00001.parquet"};
  CHECK(cloned.names() == "data/train-00000-of-00002.parquet data/train-00001-of-00002.parquet");
  CHECK(cloned.names(WantedSplit::kTraining, "data/*") == cloned.names());
  CHECK(contains(cloned.find().warnings.at(0), "data/test-00000-of-00001.parquet"));
  CHECK(cloned.names(WantedSplit::kValidation) == "data/validation-00000-of-00001.parquet");
  CHECK(cloned.names(WantedSplit::kTest) == "data/test-00000-of-00001.parquet");

  const DataFolder saved{"dataset_dict.json",       "train/data-0.arrow",  "train/state.json",
                         "train/dataset_info.json", "train/cache-1.arrow", "test/data-0.arrow"};
  CHECK(saved.names() == "train/data-0.arrow");
  CHECK(saved.names(WantedSplit::kValidation) == "test/data-0.arrow");
  CHECK(DataFolder{"contest.csv", "latest.csv"}.names() == "contest.csv latest.csv");
  CHECK(DataFolder{"TrainSet.csv", "testdata.csv"}.names() == "TrainSet.csv");
  CHECK(DataFolder{"tickets.csv", "test.csv"}.names() == "tickets.csv");
  CHECK(DataFolder{"hr_train.csv", "hr_test.csv"}.names() == "hr_train.csv");
  CHECK(contains(DataFolder{"hr.csv", "staff-training.csv"}.refusal(), "may be a split"));
  CHECK(contains(DataFolder{"train.csv"}.find(WantedSplit::kTest).warnings.at(0), "only training data"));
  CHECK(contains(DataFolder{"test.csv"}.find().warnings.at(0), "only held-out data"));
  CHECK(contains(DataFolder{"en/train.csv", "de/train.csv"}.refusal(), "several subsets"));

  const DataFolder carded{"a.csv", "b.csv"};
  carded.scratch().write("README.md", "---\nconfigs:\n- data_files:\n  - split: test\n    path: b.csv\n---\n");
  CHECK(contains(carded.refusal(), "lists a held-out split"));
  cloned.scratch().write("data/train-00001-of-00002.parquet", "version https://git-lfs.github.com/spec/v1\n");
  CHECK(contains(cloned.refusal(), "git lfs pull"));
}

TEST_CASE("each source has its weight's share of an epoch, and of any part of it, and no sample is left out") {
  const Scratch scratch;
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    const RandomKey key(seed);
    DataOptions options = byte_options({});
    std::vector<size_t> counts;
    std::vector<double> weights;
    for (char source = 'a'; source < static_cast<char>('c' + seed % 3); ++source) {
      std::string rows = "prompt,completion\n";
      counts.push_back(1 + key.with("count").bits(counts.size()) % 20);
      for (size_t row = 0; row < counts.back(); ++row) {
        rows += fmt::format("{}{},.\n", source, static_cast<char>('a' + row));
      }
      options.files.push_back(scratch.write(fmt::format("{}.csv", source), rows));
      weights.push_back(static_cast<double>(1 + key.bits(weights.size()) % 5));
    }
    options.find_files(WantedSplit::kTraining);
    const std::unique_ptr<Dataset> mixed = mix_sources(open_dataset(options, Threads()), weights);
    std::map<Token, std::map<Token, size_t>> times;
    std::vector<double> drawn(weights.size());
    const double all = std::accumulate(weights.begin(), weights.end(), 0.0);
    for (size_t index = 0; index < mixed->summary().samples; ++index) {
      const Ids tokens = sample_at(*mixed, index).tokens;
      ++times[tokens[0]][tokens[1]];
      const auto source = static_cast<size_t>(tokens[0] - 'a');
      CHECK(std::abs(++drawn.at(source) - static_cast<double>(index + 1) * weights[source] / all) < 3);
    }
    CHECK(mixed->summary().targets == mixed->summary().samples);
    size_t fewest = SIZE_MAX;
    for (const auto& source : times) {
      CHECK(source.second.size() == counts[static_cast<size_t>(source.first - 'a')]);
      const auto found =
          std::ranges::minmax_element(source.second, {}, [](const auto& sample) { return sample.second; });
      CHECK(found.max->second - found.min->second <= 1);
      fewest = std::min(fewest, found.max->second);
    }
    CHECK(fewest == 1);
  }
}

TEST_CASE("files of different shapes make one dataset") {
  const Scratch scratch;
  DataOptions options = byte_options({scratch.write("a.csv", "q,a\nP,C\n"), scratch.write("b.txt", "0123456"),
                                      scratch.write("c.jsonl", R"({"prompt": "Q", "completion": "D"})")});
  options.reading.columns = {{"prompt", "q"}, {"completion", "a"}};
  options.find_files(WantedSplit::kTraining);
  const std::unique_ptr<Dataset> data = open_dataset(options, Threads());
  std::vector<std::string> targets;
  for (size_t index = 0; index < data->summary().samples; ++index) {
    const Ids labels = sample_at(*data, index).labels;
    targets.push_back(data->summary().source_of(index).name + " " + std::string(labels.begin(), labels.end()));
  }
  CHECK(join(targets, ", ") == "a.csv C, b.txt 1234, b.txt 56, c.jsonl D");
}

}  // namespace
}  // namespace stagecoach::test
