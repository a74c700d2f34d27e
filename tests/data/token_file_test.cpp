#include <doctest/doctest.h>

#include "helpers.h"

namespace stagecoach::test {
namespace {

using namespace std::string_literals;

/// `values` as little-endian numbers of `width` bytes.
std::string packed(const Ids& values, size_t width) {
  std::string bytes;
  for (const std::int64_t value : values) {
    for (size_t i = 0; i < width; ++i) bytes += static_cast<char>(value >> (8 * i));
  }
  return bytes;
}

std::string llmc(Ids header, const Ids& ids, size_t width) {
  header.resize(256);
  return packed(header, 4) + packed(ids, width);
}

/// An index of one document with two sequences.
std::string megatron_index(Token type, const Ids& lengths, const Ids& offsets) {
  return "MMIDIDX\0\0"s + packed({1}, 8) + packed({type}, 1) + packed({2, 2}, 8) + packed(lengths, 4) +
         packed(offsets, 8) + packed({0, 2}, 8);
}

/// No tokenizer could be loaded with these options: token files must not need one.
DataOptions token_options(std::vector<fs::path> files, size_t vocab_size = 1000, TokenDtype dtype = TokenDtype::kAuto) {
  return {.files = std::move(files), .vocab_size = vocab_size, .seq_len = 2, .reading = {.token_dtype = dtype}};
}

const Ids kIds{5, 999, 0, 256, 17};

TEST_CASE("the same tokens give the same dataset from every format") {
  const Scratch scratch;
  scratch.write("m16.idx", megatron_index(8, {2, 3}, {0, 4}));
  scratch.write("M32.IDX", megatron_index(4, {2, 3}, {0, 8}));
  const std::vector<DataOptions> formats{
      token_options({scratch.write("bare.bin", packed(kIds, 2))}),
      token_options({scratch.write("wide.bin", packed(kIds, 4))}, 70000, TokenDtype::kUint32),
      token_options({scratch.write("v1.bin", llmc({20240520, 1, 5}, kIds, 2))}),
      token_options({scratch.write("v7.bin", llmc({20240801, 7, 5}, kIds, 4))}, 70000),
      token_options({scratch.write("m16.bin", packed(kIds, 2))}, 70000),
      token_options({scratch.write("M32.BIN", packed(kIds, 4))}),
      token_options({scratch.write("1.bin", packed({5, 999, 0}, 2)), scratch.write("2.bin", packed({256, 17}, 2))})};
  const std::uint64_t fingerprint = open_dataset(formats[0], Threads())->fingerprint();
  for (const DataOptions& options : formats) {
    CAPTURE(options.files[0].string());
    const auto dataset = open_dataset(options, Threads());
    CHECK(all_ids(options) == kIds);
    CHECK(dataset->summary().samples == 2);
    CHECK(sample_at(*dataset, 1).tokens == Ids{0, 256});
    CHECK(sample_at(*dataset, 1).labels == Ids{256, 17});
    CHECK(dataset->fingerprint() == fingerprint);
  }
  const DataOptions other = token_options({scratch.write("other.bin", packed({5, 999, 0, 256, 18}, 2))});
  CHECK(open_dataset(other, Threads())->fingerprint() != fingerprint);
}

TEST_CASE("a sample may span more shards than are kept open") {
  const Scratch scratch;
  DataOptions options = token_options({});
  Ids ids;
  for (Token id = 0; id < 300; ++id) {
    options.files.push_back(scratch.write(std::to_string(id) + ".bin", packed({id}, 2)));
    if (id > 0) ids.push_back(id);
  }
  options.seq_len = ids.size();
  CHECK(sample_at(*open_dataset(options, Threads()), 0).labels == ids);
}

TEST_CASE("a damaged or ambiguous token file is refused before training") {
  const Scratch scratch;
  const auto refuse = [&](std::string_view bytes, size_t vocab_size = 1000) {
    return refusal(token_options({scratch.write("a.bin", bytes)}, vocab_size));
  };
  CHECK(contains(refuse(packed(kIds, 2), 999), "token 1 (byte offset 2): the id 999 is outside"));
  CHECK(contains(refuse(packed(kIds, 2), 999), "vocabulary of 999"));
  CHECK(contains(refuse(packed(joined({Ids(100000, 1), {1000}}), 2)), "token 100000"));
  CHECK(contains(refuse(llmc({20240801, 7, 3}, {1, -1, 1}, 4)), "the id 4294967295 is outside"));
  CHECK(contains(refuse(packed(kIds, 2), 65537), "--token-dtype"));
  CHECK(contains(refuse(packed(Ids(40, 9), 4)), "--token-dtype uint32"));
  CHECK(contains(refuse("abc"), "not a whole number"));
  CHECK(contains(refuse(llmc({20240520, 1, 6}, kIds, 2)), "says 6 tokens"));
  CHECK(contains(refuse(llmc({20240520, 1, -5}, kIds, 2)), "says -5 tokens"));
  CHECK(contains(refuse(llmc({20240520, 1, 0}, {}, 2)), "is empty"));
  CHECK(contains(refuse(llmc({20240520, 2, 5}, kIds, 2)), "version 2"));
  CHECK(contains(refuse(packed({20240520, 1}, 4)), "cut short"));

  const auto refuse_index = [&](std::string_view index) {
    scratch.write("a.idx", index);
    return refuse(packed(kIds, 2));
  };
  CHECK(contains(refuse_index("something else"), "not a Megatron index"));
  CHECK(contains(refuse_index(megatron_index(6, {2, 3}, {0, 4})), "type 6"));
  CHECK(contains(refuse_index(megatron_index(8, {2, 3}, {0, 4}).substr(0, 50)), "cannot list 2 sequences"));
  CHECK(contains(refuse_index(megatron_index(8, {2, 3}, {0, 6})), "sequence 1"));
  CHECK(contains(refuse_index(megatron_index(8, {2, 4}, {0, 4})), "has 10 bytes"));
  CHECK(contains(refusal(token_options({scratch / "a.bin", scratch / "a.idx"})), "Name only the .bin"));
}

TEST_CASE("a written token file is llm.c's, as wide as the vocabulary needs") {
  const Scratch scratch;
  const fs::path out = scratch / "out.bin";
  CHECK(write_token_file(byte_options({scratch.write("a.txt", "ab")}), Threads(), out) == 2);
  CHECK(read_bytes(out, kMiB) == llmc({20240520, 1, 2}, {'a', 'b'}, 2));
  const DataOptions wide = token_options({scratch.write("a.bin", packed({69999}, 4))}, 70000, TokenDtype::kUint32);
  CHECK(write_token_file(wide, Threads(), out) == 1);
  CHECK(read_bytes(out, kMiB) == llmc({20240801, 7, 1}, {69999}, 4));
}

TEST_CASE("writing a token file never harms an input or an earlier result") {
  const Scratch scratch;
  const fs::path out = scratch.write("out.bin", "\1\0"s);
  const fs::path bad = scratch.write("bad.txt", "caf\xe9!");
  fs::create_symlink(out, scratch / "link.bin");
  const auto refuse = [&](const fs::path& input, const fs::path& to) {
    return message_of<InputError>([&] { write_token_file(byte_options({input}), Threads(), to); });
  };
  CHECK(contains(refuse(scratch / "link.bin", out), "is one of the files of --data"));
  CHECK(contains(refuse(bad, out), "UTF-8"));
  CHECK(contains(refuse(out, bad), "must end in .bin"));
  CHECK(read_bytes(out, kMiB) == "\1\0"s);
  CHECK(std::distance(fs::directory_iterator(scratch.path()), {}) == 3);
}

}  // namespace
}  // namespace stagecoach::test
