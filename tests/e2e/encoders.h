#pragma once

#include <fmt/core.h>

#include "e2e/commands.h"
#include "e2e/weights.h"

namespace stagecoach::test {

/// A file or folder of tests/fixtures/encoders.
inline std::string encoder_fixture(std::string_view name) { return fixture("encoders") / name; }

inline const Words kHeadFamilies{"bert", "distilbert", "roberta", "xlm-roberta", "modernbert", "llama"};

/// `train` on a case's model, with the columns and settings that its answers were made with.
inline Words encoder_training(const std::string& name) {
  const std::string label = name == "roberta-classify" ? "several" : name == "xlm-roberta-classify" ? "number" : "one";
  return Words{"train",
               "--model",
               encoder_fixture(name + "/model"),
               "--data",
               encoder_fixture("records.jsonl"),
               "--columns",
               name.ends_with("-embed") ? "query=first,positive=second,negative=third"
                                        : "text=first,text_pair=second,label=" + label} +
         flags("--steps 3 --batch-size 7 --lr 1e-3 --lr-schedule constant --shuffle off --threads 1");
}

/// The numbers of a .npy file that `embed` wrote.
inline std::vector<float> read_vectors(const fs::path& path, size_t rows) {
  const std::string bytes = read_bytes(path, kGiB);
  REQUIRE(bytes.starts_with("\x93NUMPY\x01"));
  const size_t start = 10 + static_cast<unsigned char>(bytes[8]);
  std::vector<float> values((bytes.size() - start) / sizeof(float));
  CHECK(contains(bytes.substr(0, start), fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {}), }}",
                                                     rows, values.size() / rows)));
  bytes.copy(reinterpret_cast<char*>(values.data()), std::string::npos, start);
  return values;
}

/// What `embed` gives for the fixture's queries.
inline std::vector<float> embed_queries(const std::string& model, size_t ranks = 0, const Words& options = {}) {
  const Scratch out;
  output_of(stagecoach_on(ranks) +
            Words{"embed", "--model", model, "--data", encoder_fixture("records.jsonl"), "--out", out / "vectors.npy"} +
            flags("--columns query=first") + options);
  return read_vectors(out / "vectors.npy", 21);
}

inline double largest_difference(const std::vector<float>& a, const std::vector<float>& b) {
  REQUIRE(a.size() == b.size());
  double most = 0;
  for (size_t index = 0; index < a.size(); ++index) most = std::max<double>(most, std::abs(a[index] - b[index]));
  return most;
}

/// Softmax does not change when every key moves alike, so both sides have only rounding there.
inline void drop_key_biases(Weights& gradients) {
  std::erase_if(gradients, [](const auto& tensor) {
    if (!tensor.first.ends_with("key.bias") && !tensor.first.ends_with("k_lin.bias")) return false;
    CHECK(largest_difference(tensor.second, std::vector<float>(tensor.second.size())) < 1e-6);
    return true;
  });
}

}  // namespace stagecoach::test
