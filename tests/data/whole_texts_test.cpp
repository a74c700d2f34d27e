#include <doctest/doctest.h>

#include <nlohmann/json.hpp>
#include <numeric>
#include <set>

#include "base/error.h"
#include "base/json.h"
#include "base/random.h"
#include "base/strings.h"
#include "data/split.h"
#include "data/whole/whole_dataset.h"
#include "support/scratch.h"

namespace stagecoach::test {
namespace {

constexpr size_t kAnyVocabulary = 1000;

fs::path model_of(const std::string& family) { return fixture("encoders") / (family + "-classify") / "model"; }

std::unique_ptr<Dataset> whole_texts(std::string_view name, std::string_view contents,
                                     TextShape shape = TextShape::kLabelled,
                                     LabelRules labels = {.may_replace = true}) {
  const Scratch files;
  return open_whole_texts({.files = {files.write(name, contents)},
                           .model_folder = model_of("bert"),
                           .vocab_size = kAnyVocabulary,
                           .seq_len = 40,
                           .labels = std::move(labels)},
                          shape, Threads(2));
}

Sample sample_of(const Dataset& data, size_t index) {
  Sample sample;
  data.read(index, sample);
  return sample;
}

TEST_CASE("WordPiece and Unigram give the ids of `tokenizers`, also from vocab.txt alone") {
  const Json expected = read_json_object(fixture("encoders/ids.json"));
  const Scratch listed;
  const Json vocabulary = read_json_object(model_of("bert") / "tokenizer.json")["model"]["vocab"];
  std::vector<std::string> lines(vocabulary.size());
  for (const auto& entry : vocabulary.items()) lines[entry.value()] = entry.key() + "\r\n";
  listed.write("vocab.txt", std::accumulate(lines.begin(), lines.end(), std::string()));

  for (const auto& [name, folder] : {std::pair("word-piece", model_of("bert")),
                                     {"word-piece", listed.path()},
                                     {"byte-pairs", model_of("roberta")},
                                     {"unigram", model_of("xlm-roberta")}}) {
    const WholeTextEncoder encoder(folder, kAnyVocabulary, {}, SIZE_MAX);
    for (size_t index = 0; index < expected["texts"].size(); ++index) {
      const std::string text = expected["texts"][index];
      INFO(text);
      CHECK(Json(encoder.encode(text).ids) == expected[name][index]);
    }
  }
}

TEST_CASE("a pair is cut longest first, and its second text has the second type") {
  const WholeTextEncoder encoder(model_of("bert"), kAnyVocabulary, {.has_token_types = true}, 10);
  const auto kept = [&](const char* first, const char* second) {
    const WholeText whole = encoder.encode_texts({first, second});
    const auto later = std::ranges::count_if(whole.ids, [](Token id) { return (id & kSecondType) != 0; });
    return std::pair(std::ssize(whole.ids) - later - 2, later - 1);
  };
  CHECK(kept("a a", "a a a") == std::pair(2L, 3L));
  CHECK(kept("a a", "a a a a a a a a") == std::pair(2L, 5L));
  CHECK(kept("a a a a a a", "a a a a a") == std::pair(4L, 3L));
  CHECK(kept("a a a a a", "a a a a a") == std::pair(3L, 4L));
}

TEST_CASE("the kind of label follows the column, however a table saved it") {
  const auto answers = [](std::string_view rows, LabelRules rules = {.may_replace = true}) {
    const auto data = whole_texts("a.csv", fmt::format("Text,Label\n{}", rows), TextShape::kLabelled, std::move(rules));
    const Framing& model = data->summary().framing;
    return fmt::format("{} {} {}", problem_type(model.label_kind.value_or(LabelKind::kOne)).substr(0, 5),
                       Json(model.labels).dump(), Json(sample_of(*data, 0).answer).dump());
  };
  CHECK(answers("a, y \nb,x\n") == R"(singl ["x","y"] [1.0])");
  CHECK(answers("a,10.0\nb,9\nc,10\n") == R"(singl ["9","10"] [1.0])");
  CHECK(answers("a,2\nb,0.5\n") == R"(regre ["score"] [2.0])");
  CHECK(answers("a,\"['z', 'x']\"\nb,[]\nc,\"[\"\"y\"\"]\"\n") == R"(multi ["x","y","z"] [0.0,2.0])");
  CHECK(answers("a,\"[0, 1, 1]\"\nb,\"[1, 0, 0]\"\n") == R"(multi ["0","1","2"] [1.0,2.0])");
  CHECK(answers("a,z; x\nb,\nc,y|x\n", {{}, true, LabelKind::kSeveral}) == R"(multi ["x","y","z"] [0.0,2.0])");
  CHECK(answers("a,caf\u00e9\nb,cafe\u0301\nc,b\n") == "singl [\"b\",\"caf\u00e9\"] [1.0]");
  for (const char* slip : {"a,1.5\nb,n/a\nc,2\n", "a,1\nb,\"2,5\"\n"}) {
    CHECK(contains(message_of<InputError>([&] { answers(slip); }), "line 3: the label \""));
  }
  CHECK(contains(message_of<InputError>([&] { answers("a,1\nb,\"2,5\"\n"); }), "number if that is a decimal comma"));
  CHECK(answers("a,\"2,5\"\nb,1\n", {{}, true, LabelKind::kNumber}) == R"(regre ["score"] [2.5])");
  CHECK(contains(message_of<InputError>([&] {
                   answers("a,\"2,500\"\n", {{}, true, LabelKind::kNumber});
                 }),
                 "\"2,500\""));
  for (const char* list : {"['z' 'x']", "\"('z', 'x')\"", "\"{'z', 'x'}\"", "\"['z'\n 'x']\""}) {
    CHECK(answers(fmt::format("a,{}\nb,\"('y',)\"\n", list)) == R"(multi ["x","y","z"] [0.0,2.0])");
  }
  CHECK(answers("a,\"[\"\"it's\"\", 'x']\"\nb,[]\n") == R"(multi ["it's","x"] [0.0,1.0])");
  CHECK(answers("a,[0. 1. 1.]\nb,[1 0 0]\n") == R"(multi ["0","1","2"] [1.0,2.0])");
  CHECK(answers("a,[other]\nb,(1)\nc,[1-2]\n") == R"x(singl ["(1)","[1-2]","[other]"] [2.0])x");
  CHECK(answers("a,\"[1, 2]\"\nb,x\n", {{}, true, LabelKind::kOne}) == R"(singl ["[1, 2]","x"] [0.0])");
  for (const char* joined : {"a,x\nb,y\nc,\"x, y\"\n", "a,x\nc,x; y\n"}) {
    CHECK(contains(message_of<InputError>([&] { answers(joined); }), "--label-kind several"));
  }
  CHECK(answers("a,Yes\nb,\"Yes, partly\"\n") == R"(singl ["Yes","Yes, partly"] [0.0])");
  CHECK(contains(message_of<InputError>([&] { answers("a,Bills\nb,bills.\nc,other\n"); }), "seem to be one"));
  CHECK(contains(message_of<InputError>([&] { answers("a,bill\nb,\uff42ill\n"); }), "seem to be one"));
  CHECK(contains(message_of<InputError>([&] { answers("a,1.5\nb,2\nc,4\nTotal,7.5\n"); }),
                 "line 5: the label is the sum"));
  // A reranker has one output, and learns a yes or a no through its sigmoid.
  CHECK(answers("a,1\nb,0\n", {{{}, {"LABEL_0"}}, true}) == R"(multi ["LABEL_0"] [0.0])");
  CHECK(contains(message_of<InputError>([&] { answers("a,1\nb,x\n", {{}, true, LabelKind::kNumber}); }), "line 3"));
}

TEST_CASE("whole numbers that may be a quantity, or the model's outputs, are not taken in silence") {
  const auto summary = [](const char* column, const char* unit, LabelRules rules = {.may_replace = true}) {
    std::string csv = fmt::format("text,{}\n", column);
    for (size_t row = 0; row < 90; ++row) csv += fmt::format("a,{}{}\n", row % 30, unit);
    return whole_texts("a.csv", csv, TextShape::kLabelled, std::move(rules))->summary();
  };
  CHECK(summary("score", "").framing.label_kind == LabelKind::kNumber);
  CHECK(contains(summary("label", "").warnings.at(0), "30 different whole numbers"));
  CHECK(summary("label", "", {{}, true, LabelKind::kOne}).warnings.empty());
  CHECK(contains(message_of<InputError>([&] { summary("label", "%"); }), "\"0%\" is not a plain number"));
  const auto scored =
      whole_texts("a.csv", "text,label\na,1\n", TextShape::kLabelled, {{LabelKind::kOne, {"no", "yes"}}});
  CHECK(contains(scored->summary().warnings.at(0), "1 is \"yes\""));
}

TEST_CASE("negatives are the same in JSON, in a cell's list and in numbered columns") {
  const auto fingerprint = [](const char* name, const char* contents) {
    return whole_texts(name, contents, TextShape::kMatched)->fingerprint();
  };
  const std::uint64_t expected = fingerprint("a.jsonl", R"({"query": "a", "pos": "of", "neg": ["to", "it's"]})");
  for (const char* csv :
       {"query,pos,negatives\na,of,\"[\"\"to\"\", \"\"it's\"\"]\"\n",
        "query,pos,hard_negatives\na,['of'],\"['to', \"\"it's\"\"]\"\n",
        "query,pos,negative_0,negative_1\na,of,to,it's\n", "query,pos,negative,negative2\na,of,to,it's\n"}) {
    INFO(csv);
    CHECK(fingerprint("a.csv", csv) == expected);
  }
}

TEST_CASE("labelled pairs are never taken for matches") {
  const auto kind = [](const char* header, ModelUse use) {
    const Scratch files;
    return kind_of(DataOptions{
        .files = {files.write("a.csv", fmt::format("{}\na,b,0\n", header))}, .model_use = use, .encoder = true});
  };
  for (const char* header : {"question,answer,label", "query,positive,label", "question,passage,label"}) {
    CHECK(kind(header, ModelUse::kEmbed) == DataKind::kLabelled);
    CHECK(contains(message_of<InputError>(
                       [&] { whole_texts("a.csv", fmt::format("{}\na,b,1\na,c,0\n", header), TextShape::kMatched); }),
                   "line 3: its \"label\" is 0"));
  }
  CHECK(kind("question,answer,id", ModelUse::kEmbed) == DataKind::kMatched);
  CHECK(kind("question,answer,score", ModelUse::kClassify) == DataKind::kLabelled);
  CHECK_THROWS_AS(kind("question,answer,score", ModelUse::kEmbed), InputError);
  CHECK_THROWS_AS(kind("question,answer,id", ModelUse::kClassify), InputError);
}

TEST_CASE("an empty row among the texts to embed keeps its place, unless it is a blank line or at the end") {
  const auto read = [](const std::string& csv, const char* newline) {
    const Scratch files;
    DataWarnings warnings;
    TextRecordReader reader(files.write("a.csv", replace_all(csv, "\n", newline)),
                            {.plain_newlines = false, .asking = true}, TextShape::kAlone, warnings);
    std::string texts;
    for (const TextRecord& record : reader.read_some(kMiB)) texts += record.texts.front() + "|";
    return texts + join(warnings.lines(), "\n");
  };
  for (const char* newline : {"\n", "\r\n"}) {
    CHECK(read("text\na\nb\n\n\"\"\n", newline) == "a|b|");
    CHECK(read("text,id\na,1\n\nb,2\n,\n", newline) == "a|b|");
    CHECK(read("text\na\n\"\"\nb\n", newline).starts_with("a||b|"));
    CHECK(contains(read("text,id\na,1\n,\n,\nb,2\n", newline), "line 3 has no text, like 1 other"));
    CHECK(contains(read("text\na\n\nb\n", newline), "blank lines"));
  }
}

TEST_CASE("a query's positives are a sample each, and missing negatives are empty") {
  const auto data = whole_texts("a.jsonl",
                                R"({"query": "a", "pos": ["to", "the"]})"
                                "\n"
                                R"({"query": "A", "pos": "of", "neg": ["to", "in"]})",
                                TextShape::kMatched);
  REQUIRE(data->summary().samples == 3);
  CHECK(data->summary().sequences_per_sample == 4);
  const Sample first = sample_of(*data, 0);
  const Sample last = sample_of(*data, 2);
  CHECK(first.sequence(2).size() == 0);
  CHECK(first.keys[2] == 0);
  CHECK(first.keys[0] == last.keys[0]);
  CHECK(first.keys[1] == last.keys[2]);
}

TEST_CASE("a split takes each label's share, and leaves each label an example") {
  std::string csv = "text,label\nalone,c\n";
  for (size_t row = 0; row < 100; ++row) {
    csv += fmt::format("{}a {},{}\n", std::string(row % 10, '.'), std::string(row / 10, '.'), row < 80 ? "a" : "b");
  }
  for (std::uint64_t seed = 0; seed < 5; ++seed) {
    const DataSplit parts = split_dataset(whole_texts("a.csv", csv), 10, seed);
    std::array<size_t, 3> counts{};
    for (size_t index = 0; index < parts.held_out->summary().samples; ++index) {
      ++counts.at(parts.held_out->labels_at(index).at(0));
    }
    CHECK(counts == std::array<size_t, 3>{8, 2, 0});
  }
}

TEST_CASE("a split leaves each label an example, though texts repeat or have several labels") {
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    const RandomKey key(seed);
    const auto draw = [&](size_t row, const char* what, size_t count) { return key.with(what).bits(row) % count; };
    std::string lines;
    for (size_t row = 0; row < 24; ++row) {
      const std::string first = fmt::format("\"k{}\"", draw(row, "first", 10));
      lines += fmt::format("{{\"text\": \"a{}\", \"label\": {}}}\n", std::string(draw(row, "text", 20), '.'),
                           seed % 2 == 0 ? first : fmt::format("[{}, \"m{}\"]", first, draw(row, "second", 10)));
    }
    const DataSplit parts = split_dataset(whole_texts("a.jsonl", lines), 0.5, seed);
    std::set<size_t> trained;
    for (size_t index = 0; index < parts.training->summary().samples; ++index) {
      for (const size_t label : parts.training->labels_at(index)) trained.insert(label);
    }
    CAPTURE(seed);
    CHECK(trained.size() == parts.training->summary().framing.labels.size());
  }
}

}  // namespace
}  // namespace stagecoach::test
