#include <doctest/doctest.h>
#include <zlib.h>
#include <zstd.h>

#include "base/text_reader.h"
#include "helpers.h"
#include "text/value_json.h"

namespace stagecoach::test {
namespace {

std::string gzipped(std::string_view text) {
  const Scratch scratch;
  gzFile file = gzopen((scratch / "a").c_str(), "wb1");
  gzwrite(file, text.data(), static_cast<unsigned>(text.size()));
  gzclose(file);
  return read_bytes(scratch / "a", kGiB);
}

std::string zstd_frame(std::string_view text) {
  std::string frame(ZSTD_compressBound(text.size()), '\0');
  frame.resize(ZSTD_compress(frame.data(), frame.size(), text.data(), text.size(), 1));
  return frame;
}

std::string as_table(const List& records, const std::vector<std::string>& names, char delimiter, std::string_view end) {
  std::string text = join(names, {&delimiter, 1}) + std::string(end);
  for (const Value& record : records) {
    std::vector<std::string> cells;
    for (const std::string& name : names) {
      const Value& value = record[lower_case(trim(name))];
      const std::string cell = value.is_absent() ? "" : value.is_string() ? value.string() : to_json(value);
      const bool plain = cell.find_first_of(std::string("\"\r\n") + delimiter) == std::string::npos;
      cells.push_back(plain ? cell : '"' + replace_all(cell, "\"", "\"\"") + '"');
    }
    text += join(cells, {&delimiter, 1}) + std::string(end);
  }
  return text;
}

Value random_record(RandomKey key) {
  const auto text = [&](const char* which) {
    return "a" + random_text(key.with(which),
                             {"the", " ", ",", ";", "\t", "\"", "\n", "é", "馬", "0012", "NA", "{", "\\", "]"}, 9);
  };
  const auto turn = [&](const char* role) { return Value(Dict{{"role", role}, {"content", text(role)}}); };
  const std::vector<Dict> shapes{
      {{"prompt", text("p")}, {"completion", text("c")}},
      {{"messages", Value(List{turn("user"), turn("assistant")})}, {"system", text("s")}},
      {{"prompt", Value(List{turn("user")})}, {"completion", Value(List{turn("assistant")})}},
      {{"instruction", text("i")}, {"input", nullptr}, {"output", text("o")}}};
  return Value(shapes[key.bits(0) % shapes.size()]);
}

std::uint64_t fingerprint_of(const fs::path& path) {
  return open_dataset(chat_options({path}), Threads(2))->fingerprint();
}

TEST_CASE("the same records give the same ids in every container") {
  const Scratch scratch;
  const std::vector<std::string> names{"Prompt",      " completion ", "MESSAGES", "system",
                                       "instruction", "input",        "output"};
  for (std::uint64_t seed = 0; seed < 12; ++seed) {
    List records;
    std::string lines;
    for (size_t row = 0; row < 1 + 3 * seed; ++row) {
      lines += to_json(records.emplace_back(random_record(RandomKey(100 * seed + row)))) + "\n";
    }
    const std::uint64_t expected = fingerprint_of(scratch.write("a.jsonl", lines));
    const std::vector<std::pair<std::string, std::string>> files{
        {"a.ndjson", lines},
        {"a.json", lines},
        {"a.json", to_json(Value(records), {.indent = "  ", .ascii = true})},
        {"a.csv", as_table(records, names, ',', "\n")},
        {"a.CSV",
         "\xef\xbb\xbf"
         "Export of March;;\r\n;;\r\n" +
             as_table(records, names, ';', "\r\n") + ";;\r\n\r\n"},
        {"a.csv", "sep=|\r\n" + as_table(records, names, '|', "\r\n")},
        {"a.tsv", as_table(records, names, '\t', "\r")}};
    for (const auto& [name, text] : files) {
      const std::string context = fmt::format("seed {}, {}:\n{}", seed, name, text);
      INFO(context);
      const size_t cut = RandomKey(seed).bits(0) % text.size();
      CHECK(fingerprint_of(scratch.write(name, text)) == expected);
      CHECK(fingerprint_of(scratch.write(name + ".gz", gzipped(text.substr(0, cut)) + gzipped(text.substr(cut)))) ==
            expected);
      CHECK(fingerprint_of(scratch.write(name + ".zst",
                                         zstd_frame(text.substr(0, cut)) + zstd_frame(text.substr(cut)))) == expected);
    }
  }
}

TEST_CASE("Parquet gives the ids of the same JSON Lines, or says how to get Arrow") {
  const fs::path path = fixture("records/mixed.parquet");
#ifdef STAGECOACH_PARQUET
  const Scratch scratch;
  const std::string bytes = read_bytes(path, kMiB);
  const std::uint64_t expected = fingerprint_of(fixture("records/mixed.jsonl"));
  CHECK(fingerprint_of(path) == expected);
  CHECK(fingerprint_of(scratch.write("a.parquet.gz", gzipped(bytes))) == expected);
  CHECK(contains(warnings_of(chat_options({path})), "not used: \"id\""));
  CHECK(
      contains(refusal(chat_options({scratch.write("a.parquet", bytes.substr(0, 900))})), "cannot be read as Parquet"));
#else
  CHECK(contains(refusal(chat_options({path})), "-DSTAGECOACH_PARQUET=ON"));
#endif
}

TEST_CASE("a cell is text, in the encoding that is named") {
  const Scratch scratch;
  DataOptions options = byte_options({scratch.write("a.csv", "prompt;completion\n0012;NA\n true ;5\" caf\xe9\n")});
  CHECK(contains(refusal(options), "--encoding"));
  options.reading.encoding = "windows-1252";
  CHECK(all_ids(options) == all_ids(byte_options({scratch.write("a.txt", "0012NA true 5\" café")})));
}

TEST_CASE("a file that is cut, damaged or swells is refused") {
  const Scratch scratch;
  const std::string text = random_text(RandomKey(1), {"a", "b", "c"}, 5000);
  const auto refuse = [&](const char* name, const std::string& bytes) {
    return refusal(byte_options({scratch.write(name, bytes)}));
  };
  for (const std::string& packed : {gzipped(text), zstd_frame(text)}) {
    for (const size_t lost : {1U, 9U, 300U}) {
      CHECK(contains(refuse("a.txt.gz", packed.substr(0, packed.size() - lost)), "cut"));
    }
  }
  const std::string frame = zstd_frame(std::string(8 * kMiB, '\n'));
  CHECK(contains(refuse("a.jsonl.zst", join(std::vector(1000, frame), "")), "limit"));
  CHECK(contains(refuse("a.json", R"([{"text": "a"}, {"text": "b"})"), "ends before its array does"));
  CHECK(contains(refuse("a.csv", "text\na\n\"b\nc\n"), "a.csv, line 3: a cell's quote is never closed"));
  CHECK(contains(refuse("a.csv", "prompt,completion\na,b\na,b,c\n"), "a.csv, line 3: the row has 3 cells"));
  CHECK(contains(refuse("a.ods", "PK"), "Save or unpack it as CSV"));
}

TEST_CASE("--data-format overrides the extension, and JSON is learnt as text only if that says so") {
  const Scratch scratch;
  const std::string line = R"({"text": "a"})";
  DataOptions options = byte_options({scratch.write("a.dat", line)});
  CHECK(contains(refusal(options), "looks like JSON"));
  options.reading.format = DataFormat::kJsonLines;
  CHECK(all_ids(options) == Ids{'a'});
  options = byte_options({scratch.write("a.json", line)});
  options.reading.format = DataFormat::kText;
  CHECK(all_ids(options) == Ids(line.begin(), line.end()));
}

TEST_CASE("NumPy's files are read, and wide ids never as narrow ones in silence") {
  for (const std::string kind : {"uint16", "int32", "int64"}) {
    CHECK(all_ids(byte_options({fixture("records/" + kind + ".npy")})) == Ids{250, 251, 252, 253, 254, 255});
  }
  CHECK(contains(refusal(byte_options({fixture("records/float32.npy")})), "'<f4'"));

  const Scratch scratch;
  const auto raw = [&](const auto& ids) {
    DataOptions options =
        byte_options({scratch.write("a.bin", {reinterpret_cast<const char*>(ids.data()), sizeof(ids)})}, 2);
    options.vocab_size = 65536;
    return options;
  };
  CHECK(contains(refusal(raw(std::array<std::uint32_t, 3>{9, 151643, 70000})), "--token-dtype"));
  DataOptions wide = raw(std::array<std::uint64_t, 3>{9, 300, 7});
  CHECK(contains(refusal(wide), "--token-dtype"));
  wide.reading.token_dtype = TokenDtype::kUint32;
  CHECK(contains(warnings_of(wide), "seem wider"));
  wide.reading.token_dtype = TokenDtype::kUint64;
  CHECK(all_ids(wide) == Ids{9, 300, 7});
  wide.files = raw(std::array<std::uint64_t, 3>{9, (1ULL << 32) + 5, 7}).files;
  CHECK(contains(refusal(wide), "outside the model's vocabulary"));
}

}  // namespace
}  // namespace stagecoach::test
