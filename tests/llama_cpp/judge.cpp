#include "llama_cpp/judge.h"

#include <cmath>
#include <regex>

#include "base/random.h"
#include "formats/weight_stream.h"
#include "model/architectures/architectures.h"
#include "model/architectures/unused_keys.h"

namespace stagecoach::test {
namespace {

constexpr std::string_view kAfterPrompt = "generate: n_ctx";

std::string scored_text() { return read_bytes(fixture("oracle/text.txt"), kMiB); }

std::vector<Token> numbers_matching(const std::string& text, const char* pattern) {
  const std::regex regex(pattern);
  std::vector<Token> numbers;
  for (std::sregex_iterator match(text.begin(), text.end(), regex), end; match != end; ++match) {
    numbers.push_back(std::stoi((*match)[1]));
  }
  return numbers;
}

}  // namespace

JudgedModel::JudgedModel(const Json& config) {
  const Config given(config.dump(), "config.json");
  const Model model(model_spec(given), {});
  // The tests give every family the same sizes, of which some have other names there.
  Json known = config;
  for (const std::string& key : unknown_keys(given)) known.erase(key);
  folder_.write("config.json", known.dump());
  std::string bytes = WeightStream{}.header(model);
  for (const auto& layer : model.layers()) {
    for (const Parameter& parameter : layer->parameters()) {
      for (const NamedTensor& tensor : parameter.tensors) {
        const bool constant = parameter.initializer.kind == Initializer::Kind::kConstant;
        const RandomKey key = RandomKey(1).with(tensor.name);
        for (size_t index = 0; index < tensor.elements.size(); ++index) {
          const float weight = (constant ? parameter.initializer.size : 0) + 0.2F * key.normal(index);
          bytes.append(reinterpret_cast<const char*>(&weight), sizeof weight);
        }
      }
    }
  }
  folder_.write("model.safetensors", bytes);
}

std::string JudgedModel::export_as(const std::string& type) {
  fs::remove_all(work_ / "served");
  const Outcome outcome = run(stagecoach_on(0) + Words{"export", folder_.path(), "--out", work_ / "served/model.gguf"} +
                              flags("--format gguf --save-dtype " + type));
  INFO(outcome.err);
  REQUIRE(outcome.status == 0);
  return outcome.err;
}

Outcome JudgedModel::run_on_export(const std::string& program, const Words& options) const {
  const std::optional<std::string> programs = environment("LLAMA_CPP");
  REQUIRE_MESSAGE(programs, "Set LLAMA_CPP to the folder of llama.cpp's programs.");
  Outcome outcome =
      run(Words{fs::path(programs.value_or("")) / program, "-m", work_ / "served/model.gguf", "--no-escape"} + options);
  INFO(outcome.err);
  REQUIRE(outcome.status == 0);
  return outcome;
}

std::string JudgedModel::log_of(const std::string& program, const Words& options, std::string_view line) const {
  // The programs end without waiting for the thread that prints their log, so on a busy machine it may be cut short.
  constexpr size_t kMostRuns = 30;
  std::string log;
  for (size_t runs = 0; runs < kMostRuns && !contains(log, line); ++runs) log = run_on_export(program, options).err;
  REQUIRE_MESSAGE(contains(log, line), log);
  return log;
}

std::vector<Token> JudgedModel::served_ids(const std::string& text) const {
  return numbers_matching(run_on_export("llama-tokenize", {"--ids", "-f", work_.write("text.txt", text)}).out,
                          R"((\d+))");
}

std::vector<Token> JudgedModel::served_chat_ids(const std::string& system, const std::string& question) const {
  const Words chat = Words{"-sys", system, "-p", question} + flags("--jinja -st -n 1 -t 1 --verbose-prompt");
  return numbers_matching(log_of("llama-completion", chat, kAfterPrompt), R"( (\d+) -> ')");
}

std::set<Token> JudgedModel::served_ends() const {
  const std::string log = log_of("llama-completion", flags("-p a -n 1 -t 1 -no-cnv -v"), kAfterPrompt);
  const std::vector<Token> ends = numbers_matching(log, R"(EOG token += (\d+))");
  return {ends.begin(), ends.end()};
}

double JudgedModel::served_loss(size_t length) const {
  // By default it would round the keys and values to f16.
  const Words options = flags(fmt::format("-c {0} -b {0} --chunks 1 -t 1 -ctk f32 -ctv f32 -fa off", length));
  const std::string log =
      log_of("llama-perplexity", options + Words{"-f", work_.write("text.txt", scored_text())}, "Final estimate");
  std::smatch figure;
  REQUIRE_MESSAGE(std::regex_search(log, figure, std::regex(R"(PPL = ([\d.]+))")), log);
  return std::log(std::stod(figure[1]));
}

double JudgedModel::own_loss(size_t length) const {
  const auto summed = [&](size_t bytes) {
    const Json result = json_of(
        stagecoach_on(0) +
        Words{"eval", "--model", folder_.path(), "--data", work_.write("start.txt", scored_text().substr(0, bytes))} +
        flags(fmt::format("--seq-len {} --threads 1", bytes - 1)));
    REQUIRE(result["tokens"] == bytes - 1);
    return result["loss"].get<double>() * static_cast<double>(bytes - 1);
  };
  const size_t unscored = length / 2 + 1;
  return (summed(length) - summed(unscored)) / static_cast<double>(length - unscored);
}

}  // namespace stagecoach::test
