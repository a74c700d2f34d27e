#include <cmath>
#include <numeric>

#include "e2e/encoders.h"

namespace stagecoach::test {
namespace {

TEST_CASE("llama.cpp gives the vectors of embed") {
  // It looks GELU up in a table of f16.
  constexpr double kTolerance = 2e-3;
  const std::string text = "The coach left Town at dawn, and the horses.";
  for (const std::string family : {"bert", "distilbert", "roberta", "xlm-roberta", "modernbert", "llama"}) {
    INFO(family);
    const Scratch work;
    fs::copy(encoder_fixture(family) + "-embed/model", work / "model", fs::copy_options::recursive);
    const Words exporting = stagecoach_on(0) + Words{"export", work / "model", "--out", work / "model.gguf"};
    if (fs::exists(work / "model/2_Dense")) {
      CHECK(contains(run(exporting).err, "dense module"));
      fs::remove(work / "model/modules.json");
    }
    const Outcome exported = run(exporting);
    REQUIRE(exported.status == 0);
    CHECK(!contains(exported.err, "the file's context"));
    output_of(stagecoach_on(0) + Words{"embed", "--model", work / "model", "--data", work.write("text.txt", text),
                                       "--out", work / "own.npy"});
    std::vector<float> own = read_vectors(work / "own.npy", 1);
    const float length = std::sqrt(std::inner_product(own.begin(), own.end(), own.begin(), 0.0F));
    for (float& value : own) value /= length;

    const Words embedding =
        Words{fs::path(environment("LLAMA_CPP").value_or("")) / "llama-embedding", "-m", work / "model.gguf", "-p",
              text} +
        flags("--embd-output-format array --no-warmup --flash-attn off --cache-type-k f32 --cache-type-v f32");
    // The program ends without waiting for the thread that prints, so on a busy machine its output may be cut short.
    std::string served;
    for (size_t runs = 0; runs < 30 && !contains(served, "]]"); ++runs) served = output_of(embedding);
    CHECK(largest_difference(parse_json(served, "the embedding")[0].get<std::vector<float>>(), own) < kTolerance);
  }
}

}  // namespace
}  // namespace stagecoach::test
