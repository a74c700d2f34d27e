// A classifier and an embedding model, from a user's file to their answers.

#include <numeric>

#include "e2e/encoders.h"

namespace stagecoach::test {
namespace {

const Words kTopics{"coach", "road", "horses"};

/// Each text names its topic, among other words.
std::string tickets(std::string_view header, size_t count) {
  const Words fillers{"the", "and the", "a", "of a", "in the", "to", "on a"};
  std::string csv = fmt::format("{}\n", header);
  for (size_t row = 0; row < count; ++row) {
    const std::string& topic = kTopics[row % kTopics.size()];
    csv += fmt::format("{0} {1} {1} {2},{1}\n", fillers[row % fillers.size()], topic,
                       fillers[row / fillers.size() % fillers.size()]);
  }
  return csv;
}

Words on(const std::string& command, const std::string& model, const fs::path& data) {
  return stagecoach_on(0) + Words{command, "--model", model, "--data", data};
}

TEST_CASE("the shortest commands train a classifier, score it and label a file") {
  const Scratch files;
  for (const std::string family : {"bert", "distilbert", "modernbert", "llama"}) {
    INFO(family);
    const fs::path model = files.path() / family / "model";
    const Json report = train(
        on("train", encoder_fixture(family) + "-embed/model", files.write("train.csv", tickets("text,label", 90))) +
        Words{"--out", files / family, "--val-split", "9", "--lr", "1e-3"});
    CHECK(report["task"] == "classify");
    CHECK(report["steps"].back()["val_accuracy"] == 1);
    CHECK(read_json_object(model / "config.json")["id2label"] == Json{{"0", "coach"}, {"1", "horses"}, {"2", "road"}});
  }
  const std::string model = files / "bert/model";
  const fs::path test = files.write("test.csv", tickets("text,label", 9) + "the inn,inn\n");
  const Json scores = json_of(on("eval", model, test));
  CHECK(scores["accuracy"] == 0.9);
  CHECK(scores["examples"] == 10);
  CHECK(scores["unseen_labels"] == Json{{"inn", 1}});
  CHECK(scores["confusions"][0]["expected"] == "inn");
  CHECK(scores["labels"]["road"]["recall"] == 1);
  CHECK(scores["macro_f1"].get<double>() == doctest::Approx((2 + 6.0 / 7) / 4));
  CHECK(contains(run(on("eval", model, test)).err, "\"inn\" (1 record)"));

  output_of(on("generate", model, files.write("new.csv", "id,text\n7,the road road to\n")) +
            Words{"--out", files / "labelled.csv"});
  CHECK(contains(read_bytes(files / "labelled.csv", kKiB),
                 "id,text,output,confidence,finish_reason\n7,the road road to,road,"));
  for (const char* family : {"bert", "llama"}) {
    const Outcome gap = run(on("generate", files / family / "model", files.write("gap.csv", "id,text\n7,\n8,road\n")));
    CHECK(gap.out.starts_with(R"({"id": "7", "text": "", "output": "", "confidence": null)"));
    CHECK(contains(gap.err, "line 2 has no text"));
  }
  CHECK(output_of(stagecoach_on(0) + Words{"generate", "--model", model, "--prompt", "a horses horses to"}) ==
        "horses\n");
}

TEST_CASE("a model keeps its head for its own labels, by name or by index") {
  const Scratch files;
  const auto head_for = [&](std::string_view rows) {
    return output_of(
        on("train", encoder_fixture("bert-classify/model"), files.write("a.csv", fmt::format("text,label\n{}", rows))) +
        flags("--steps 1 --no-save"));
  };
  CHECK(contains(head_for("a,West\nb,east\n"), "the model's own, with 3 outputs"));
  CHECK(contains(head_for("a,0\nb,2.0\nc,1\n"), "the model's own, with 3 outputs"));
  CHECK(contains(head_for("a,0\nb,1\n"), "a new one, with 2 outputs"));
  CHECK(contains(head_for("a,west\nb,south\n"), "a new one, with 2 outputs"));
}

TEST_CASE("several labels and numbers are written as JSON, and scored") {
  const fs::path data = encoder_fixture("records.jsonl");
  const auto first_answer = [&](const char* name) {
    const std::string lines = output_of(on("generate", encoder_fixture(name) + "/model", data) +
                                        flags("--columns text=first,text_pair=second"));
    return parse_json(split(lines, '\n').front(), "the answer");
  };
  CHECK(first_answer("roberta-classify")["output"].is_array());
  const Json number = first_answer("xlm-roberta-classify");
  CHECK(number["output"].is_number());
  CHECK(number["confidence"].is_null());
  const Json scores = json_of(on("eval", encoder_fixture("xlm-roberta-classify/model"), data) +
                              flags("--columns text=first,text_pair=second,label=number"));
  CHECK(std::pow(scores["mean_absolute_error"].get<double>(), 2) < scores["loss"].get<double>());
  CHECK(std::abs(scores["pearson"].get<double>()) < 1);
}

TEST_CASE("a saved decoder's head can be padded for, and a number gets no sigmoid elsewhere") {
  const Scratch files;
  fs::copy(fixture("tokenizers/chat"), files / "base");
  files.write("base/tokenizer_config.json", "{}");
  files.write("base/config.json", R"({"model_type": "llama", "vocab_size": 320, "hidden_size": 32, "eos_token_id": 0,
                                      "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2})");
  output_of(on("train", files / "base", files.write("a.csv", "text,label\na,0.5\nb,2\n")) +
            Words{"--from-scratch", "--steps", "1", "--out", files / "run"});
  const Json config = read_json_object(files / "run/model/config.json");
  CHECK(config.at("pad_token_id") == 0);
  CHECK(read_json_object(files / "run/model/tokenizer_config.json").at("pad_token") == "<|endoftext|>");
  CHECK(config.at("sentence_transformers").at("activation_fn") == "torch.nn.modules.linear.Identity");
}

TEST_CASE("one long text adds only its own tokens to the plan") {
  const Scratch files;
  const auto activations = [&](size_t long_texts) {
    std::string csv = tickets("text,label", 64);
    for (size_t text = 0; text < long_texts; ++text) csv += replace_all(std::string(30, 'a'), "a", "a ") + ",road\n";
    const Json plan = json_of(on("plan", encoder_fixture("bert-embed/model"), files.write("a.csv", csv)) +
                              flags("--batch-size 32 --microbatch-size 32 --checkpoint-activations off"));
    return plan["per_rank"][0]["activation_bytes"].get<double>();
  };
  const double none = activations(0);
  CHECK(activations(1) - none < (activations(640) - none) / 8);
}

TEST_CASE("training on pairs raises their recall, which eval finds among all the documents") {
  const Scratch files;
  const std::string model = encoder_fixture("bert-embed/model");
  const fs::path data = encoder_fixture("records.jsonl");
  const Words columns = flags("--columns query=first,positive=second");
  const Json before = json_of(on("eval", model, data) + columns + flags("--batch-size 4"));

  // The same from `embed`'s vectors.
  const std::vector<float> queries = embed_queries(model);
  output_of(on("embed", model, data) + Words{"--columns", "positive=second", "--out", files / "documents.npy"});
  const std::vector<float> documents = read_vectors(files / "documents.npy", 21);
  const auto score = [&](size_t query, size_t document) {
    return std::inner_product(&queries[12 * query], &queries[12 * query] + 12, &documents[12 * document], 0.0);
  };
  double reciprocals = 0;
  for (size_t query = 0; query < 21; ++query) {
    size_t rank = 0;
    for (size_t document = 0; document < 21; ++document) rank += score(query, document) >= score(query, query) ? 1 : 0;
    reciprocals += ratio(1, rank);
  }
  CHECK(before["mrr"].get<double>() == doctest::Approx(reciprocals / 21));

  train(on("train", model, data) + columns + Words{"--lr", "1e-2", "--epochs", "60", "--out", files / "search"});
  CHECK(before["recall_at_1"] < 0.3);
  CHECK(json_of(on("eval", files / "search/model", data))["recall_at_1"] > 0.9);
}

TEST_CASE("a decoder that learns labels as text is told of the quicker way") {
  const Scratch files;
  CHECK(contains(output_of(on("train", "llama-tiny", files.write("a.csv", tickets("prompt,completion", 30))) +
                           flags("--steps 1 --no-save")),
                 "Advice       a classifier"));
}

TEST_CASE("what a classifier or an embedding model cannot take is refused by name") {
  const Scratch files;
  const std::string encoder = encoder_fixture("bert-embed/model");
  const fs::path data = files.write("a.csv", tickets("question,topic", 9));
  const fs::path taken = files.write("taken.npy", "mine");
  const Words columns = flags("--columns text=question,label=topic");
  check_failure(run(on("train", encoder, data)), 2, {"\"question\", \"topic\"", "--columns text=NAME,label=NAME"});
  check_failure(run(on("train", encoder, data) + flags("--columns text=question,label=subject")), 2,
                {"\"subject\"", "\"topic\""});
  check_failure(run(on("train", encoder, files.write("b.csv", "text,label\na,x\nb,\nc,y\n"))), 2,
                {"b.csv, line 3", "label"});
  check_failure(run(on("train", encoder, files.write("c.csv", "text,label\na,x\nb,x\n"))), 2, {"two or more labels"});
  check_failure(run(on("train", encoder, data) + flags("--columns query=question,positive=topic --batch-size 1")), 2,
                {"no negative", "--batch-size"});
  check_failure(run(on("eval", encoder, data) + columns), 2, {"no classifier yet"});
  check_failure(run(on("generate", encoder, data)), 2, {"is an encoder", "stagecoach embed"});
  check_failure(run(on("embed", encoder, data) + Words{"--out", taken}), 2, {"exists"});
  check_failure(
      run(stagecoach_on(0) + Words{"export", encoder_fixture("bert-classify/model"), "--out", files / "a.gguf"}), 2,
      {"head"});
  CHECK(read_bytes(taken, kKiB) == "mine");
}

}  // namespace
}  // namespace stagecoach::test
