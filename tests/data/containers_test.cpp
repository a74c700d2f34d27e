#include <doctest/doctest.h>
#include <zlib.h>
#include <zstd.h>

#include "base/text_reader.h"
#include "helpers.h"
#include "support/arrow_files.h"
#include "support/workbooks.h"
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

/// It needs a window of 2 GiB, as one from `zstd --long=31` does.
std::string long_zstd_frame(std::string_view text) {
  const std::unique_ptr<ZSTD_CCtx, size_t (*)(ZSTD_CCtx*)> context(ZSTD_createCCtx(), ZSTD_freeCCtx);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_contentSizeFlag, 0);
  std::string frame(ZSTD_compressBound(text.size()), '\0');
  frame.resize(ZSTD_compress2(context.get(), frame.data(), frame.size(), text.data(), text.size()));
  // RFC 8878's Window_Descriptor.
  frame.at(5) = static_cast<char>((31 - 10) << 3);
  return frame;
}

[[maybe_unused]] constexpr size_t kColumnsWithLists = 3;

/// Under a header. A list is written as JSON, or as Python prints it. In the first `json_columns`, so is text.
Table cells_of(const List& records, bool as_python = false, size_t json_columns = 0) {
  Table table{{"Prompt", " completion ", "MESSAGES", "system", "instruction", "input", "output"}};
  for (const Value& record : records) {
    std::vector<std::string> cells;
    for (const std::string& name : table.front()) {
      const Value& value = record[lower_case(trim(name))];
      const bool as_text = value.is_string() && cells.size() >= json_columns;
      cells.push_back(value.is_absent() ? "" : as_text ? value.string() : as_python ? to_repr(value) : to_json(value));
    }
    table.push_back(cells);
  }
  return table;
}

std::string delimited(Table table, char delimiter, std::string_view end) {
  std::string text;
  for (std::vector<std::string>& cells : table) {
    for (std::string& cell : cells) {
      const bool plain = cell.find_first_of(std::string("\"\r\n") + delimiter) == std::string::npos;
      if (!plain) cell = '"' + replace_all(cell, "\"", "\"\"") + '"';
    }
    text += join(cells, {&delimiter, 1}) + std::string(end);
  }
  return text;
}

Value random_record(RandomKey key) {
  const auto text = [&](const char* which) {
    return "a" +
           random_text(key.with(which),
                       {"the", " ", ",", ";", "\t", "\"", "\n", "é", "馬", "0012", "NA", "{", "\\", "]", "'", "<", "&"},
                       9);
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
  DataOptions options = chat_options({path});
  options.find_files(WantedSplit::kTraining);
  return open_dataset(options, Threads(2))->fingerprint();
}

TEST_CASE("the same records give the same ids in every container") {
  const Scratch scratch;
  for (std::uint64_t seed = 0; seed < 12; ++seed) {
    List records;
    std::string lines;
    for (size_t row = 0; row < 1 + 3 * seed; ++row) {
      lines += to_json(records.emplace_back(random_record(RandomKey(100 * seed + row)))) + "\n";
    }
    const std::uint64_t expected = fingerprint_of(scratch.write("a.jsonl", lines));
    const Table table = cells_of(records);
    Table titled = table;
    titled.insert(titled.begin(), {{"Export of March"}, {}});
    titled.insert(titled.end() - 1, {"", ""});
    const std::vector<std::pair<std::string, std::string>> files{
#ifdef STAGECOACH_PARQUET
        {"a.parquet", parquet_of(cells_of(records, false, kColumnsWithLists), kColumnsWithLists)},
        {"a.arrow", arrow_stream_of(cells_of(records, false, kColumnsWithLists), kColumnsWithLists)},
#endif
        {"a.xlsx", workbook_of(table, true)},
        {"a.XLSX", workbook_of(titled, false)},
        {"a.json", to_json(Value(Dict{{"version", "1"}, {"data", Value(records)}}))},
        {"a.csv", delimited(cells_of(records, true), ',', "\n")},
        {"a.ndjson", lines},
        {"a.json", lines},
        {"a.json", to_json(Value(records), {.indent = "  ", .ascii = true})},
        {"a.csv", delimited(table, ',', "\n")},
        {"a.CSV",
         "\xef\xbb\xbf"
         "Export of March;;\r\n;;\r\n" +
             delimited(table, ';', "\r\n") + ";;\r\n\r\n"},
        {"a.csv", "sep=|\r\n" + delimited(table, '|', "\r\n")},
        {"a.tsv", delimited(table, '\t', "\r")}};
    for (const auto& [name, text] : files) {
      const std::string context = fmt::format("seed {}, {}:\n{}", seed, name, text);
      INFO(context);
      const size_t cut = RandomKey(seed).bits(0) % text.size();
      CHECK(fingerprint_of(scratch.write(name, text)) == expected);
      CHECK(fingerprint_of(scratch.write(name + ".gz", gzipped(text.substr(0, cut)) + gzipped(text.substr(cut)))) ==
            expected);
      CHECK(fingerprint_of(scratch.write(
                name + ".zst", zstd_frame(text.substr(0, cut)) + long_zstd_frame(text.substr(cut)))) == expected);
      CHECK(fingerprint_of(scratch.write(name + ".gz", gzipped(text) + std::string(cut + 1, '\0'))) == expected);
    }
    const Scratch folder;
    for (size_t row = 0; row < records.size(); ++row) {
      const std::string name = fmt::format("{}/{:02}", row / 10, row);
      if (row % 2 == 0) folder.write(name + ".jsonl", to_json(records[row]));
      if (row % 2 == 1) folder.write(name + ".xlsx", workbook_of(cells_of({records[row]}), true));
    }
    CHECK(fingerprint_of(folder.path()) == expected);
    CHECK(fingerprint_of(folder / "*/*") == expected);
  }
}

TEST_CASE("the lists that pandas writes give the ids of the same JSON Lines") {
  for (const char* name : {"records/mixed-pandas.csv", "records/mixed-numpy.csv"}) {
    CHECK(fingerprint_of(fixture(name)) == fingerprint_of(fixture("records/mixed.jsonl")));
  }
}

TEST_CASE("Parquet and Arrow give the ids of the same JSON Lines, or say how to get Arrow") {
  const fs::path path = fixture("records/mixed.parquet");
#ifdef STAGECOACH_PARQUET
  const Scratch scratch;
  const std::string bytes = read_bytes(path, kMiB);
  const std::uint64_t expected = fingerprint_of(fixture("records/mixed.jsonl"));
  for (const char* name : {"mixed.parquet", "mixed-json.parquet", "mixed.feather", "saved"}) {
    CHECK(fingerprint_of(fixture("records") / name) == expected);
  }
  CHECK(fingerprint_of(scratch.write("a.parquet.gz", gzipped(bytes))) == expected);
  CHECK(contains(warnings_of(chat_options({path})), "not used: \"id\""));
  CHECK(
      contains(refusal(chat_options({scratch.write("a.parquet", bytes.substr(0, 900))})), "cannot be read as Parquet"));
#else
  CHECK(contains(refusal(chat_options({path})), "-DSTAGECOACH_PARQUET=ON"));
  CHECK(contains(refusal(chat_options({fixture("records/mixed.feather")})), "-DSTAGECOACH_PARQUET=ON"));
#endif
}

TEST_CASE("a cell is text, in the encoding that is named") {
  const Scratch scratch;
  DataOptions options = byte_options({scratch.write("a.csv", "prompt;completion\n0012;NA\n true ;5\" caf\xe9\n")});
  CHECK(contains(refusal(options), "--encoding"));
  options.reading.encoding = "windows-1252";
  CHECK(all_ids(options) == all_ids(byte_options({scratch.write("a.txt", "0012NA true 5\" café")})));
}

TEST_CASE("a last column without a name is left out") {
  const Scratch scratch;
  const DataOptions options = byte_options({scratch.write("a.csv", "prompt,completion,\na,b,a note\nc,d,\n")});
  CHECK(all_ids(options) == Ids{'a', 'b', 'c', 'd'});
  CHECK(contains(warnings_of(options), "to the right of its header"));
  CHECK(contains(refusal(byte_options({scratch.write("b.csv", "prompt,completion,\na,b, c,\n")})), "Put quotes"));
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
