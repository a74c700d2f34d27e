#include <doctest/doctest.h>

#include "data/containers/workbook/number_format.h"
#include "helpers.h"
#include "support/workbooks.h"

namespace stagecoach::test {
namespace {

Ids ids_of_records(std::string_view name) { return all_ids(chat_options({fixture("records") / name})); }

TEST_CASE("the workbooks of real programs give the ids of the same JSON Lines") {
  CHECK(ids_of_records("mixed.xlsx") == ids_of_records("mixed.jsonl"));
  CHECK(ids_of_records("mixed-libreoffice.xlsx") == ids_of_records("mixed.jsonl"));
  CHECK(contains(warnings_of(chat_options({fixture("records/mixed.xlsx")})), R"("Rows" is read, and not "Notes")"));
  CHECK(contains(refusal(byte_options({fixture("records/formula.xlsx")})),
                 "row 2: the cell of 'completion' has a formula"));
}

TEST_CASE("a cell gives the text that LibreOffice shows") {
  const auto text_of = [](const char* name) {
    const Ids ids = all_ids(byte_options({fixture("records") / name}, 200));
    return std::string(ids.begin(), ids.end());
  };
  CHECK(contains(text_of("shown.xlsx"), "7 as General: 77 as 0: 7"));
  CHECK(text_of("shown.xlsx") == text_of("shown.csv"));
}

TEST_CASE("a date that follows the reader's country is in ISO's order, in both calendars") {
  const NumberFormat date(NumberFormat::built_in_code(14));
  CHECK(date.show(45352, false) == "2024-03-01");
  CHECK(date.show(45352 - 1462, true) == "2024-03-01");
  CHECK(date.show(59, false) == "1900-02-28");
  CHECK(date.show(-1, false) == "-1");
}

TEST_CASE("of several sheets that could be meant, the user chooses") {
  const Scratch scratch;
  const auto sheet = [](const char* name) {
    return std::pair<std::string, std::string>(name, rows_xml({{"text"}, {name}}));
  };
  DataOptions options =
      byte_options({scratch.write("a.xlsx", zipped(workbook_parts({sheet("a"), {"empty", ""}, sheet("b")})))});
  CHECK(contains(refusal(options), R"("a", "b". Choose one with --sheet NAME)"));
  options.reading.sheet = " B";
  CHECK(all_ids(options) == Ids{'b'});
  options.reading.sheet = "c";
  CHECK(contains(refusal(options), R"(has no sheet "c")"));
}

TEST_CASE("a cell that is merged over several rows shows its text in each") {
  const Scratch scratch;
  Parts parts = workbook_parts(
      {{"a", rows_xml({{"prompt", "completion", "about"}, {"", "", "id"}, {"a", "x"}, {"b"}, {}, {"c"}, {"", "y"}})}});
  const auto options = [&](const char* ranges) {
    Parts merged = parts;
    std::string listed;
    for (const std::string_view range : split(ranges, ' ')) listed += fmt::format(R"(<mergeCell ref="{}"/>)", range);
    merged["xl/a"] = replace_all(merged["xl/a"], "</sheetData>", "</sheetData><mergeCells>" + listed + "</mergeCells>");
    return byte_options({scratch.write("a.xlsx", zipped(merged))});
  };
  CHECK(all_ids(options("A1:A2 B1:B2 B3:B6 A6:A7")) == Ids{'a', 'x', 'b', 'x', 'c', 'x', 'c', 'y'});
  CHECK(contains(refusal(options("A1:A2 B1:B2 B3:B4 B5:B6")), "row 6: the cell of \"completion\" is empty"));
}

TEST_CASE("an error, and a result that no program computed, are never learnt") {
  const Scratch scratch;
  const auto options = [&](const char* header, const std::string& cell, const char* settings = "") {
    Parts parts = workbook_parts({{"a", rows_xml({{"text", header}}) + "<row><c><v>1</v></c>" + cell + "</row>"}});
    parts["xl/book.xml"] = replace_all(parts["xl/book.xml"], "</sheets>", std::string("</sheets>") + settings);
    DataOptions data = byte_options({scratch.write("a.xlsx", zipped(parts))});
    data.reading.columns = {{"text", header == std::string("answer") ? "answer" : "text"}};
    return data;
  };
  const std::string error = R"(<c t="e"><v>#N/A</v></c>)";
  CHECK(contains(refusal(options("answer", error)), "shows the error #N/A"));
  CHECK(all_ids(options("id", error)) == Ids{'1'});
  const std::string zero = "<c><f>SUM(A:A)</f><v>0</v></c>";
  CHECK(all_ids(options("answer", zero)) == Ids{'0'});
  CHECK(contains(refusal(options("answer", zero, R"(<calcPr fullCalcOnLoad="1"/>)")), "without its result"));
}

TEST_CASE("a shared string is found again after it has left memory") {
  const Scratch scratch;
  Table table{{"text"}};
  for (size_t row = 0; row < 40; ++row) table.push_back({random_text(RandomKey(row), {"a", "b", "c"}, 20'000)});
  std::vector<std::string> strings;
  const std::string rows = rows_xml(table, &strings) + R"(<row><c t="s"><v>2</v></c></row>)";
  table.push_back(table[2]);
  CHECK(all_ids(byte_options({scratch.write("a.xlsx", zipped(workbook_parts({{"a", rows}}, join(strings, ""))))})) ==
        all_ids(byte_options({scratch.write("b.xlsx", workbook_of(table, false))})));
}

TEST_CASE("a workbook that is damaged, or swells in any way, is refused") {
  const Scratch scratch;
  const auto refuse = [&](const std::string& bytes) { return refusal(byte_options({scratch.write("a.xlsx", bytes)})); };
  const std::string header = rows_xml({{"text"}});
  const auto with_rows = [&](const std::string& rows, const std::string& strings = "") {
    return refuse(zipped(workbook_parts({{"a", header + rows}}, strings)));
  };
  const std::string whole = workbook_of({{"text"}, {"some words"}}, true);
  CHECK(contains(refuse(whole.substr(0, whole.size() / 2)), "cut short"));
  CHECK(contains(refuse("\xd0\xcf\x11\xe0 and more"), "has a password"));
  CHECK(contains(with_rows("<row><c>"), "cannot be read as a workbook"));
  CHECK(contains(with_rows(R"(<row><c t="s"><v>3</v></c></row>)"), "lacks the text number 3"));
  CHECK(contains(with_rows(R"(<row r="1048577"/>)"), "limit of 1,048,576 rows"));

  CHECK(contains(with_rows(std::string(160 * kMiB, ' ')), "swells past the limit of 500 times"));
  const std::string references =
      join(std::vector<std::string>(100, R"(<row><c/><c t="s"><v>0</v></c><c t="s"><v>1</v></c></row>)"), "");
  CHECK(contains(refuse(zipped(workbook_parts({{"a", rows_xml({{"", "id", "text"}}) + references}},
                                              "<si><t>" + std::string(kMiB, 'a') + "</t></si><si><t>b</t></si>"))),
                 "swells past the limit"));
  Parts entities = workbook_parts({{"a", header}});
  entities["xl/a"].insert(0, R"(<!DOCTYPE a [<!ENTITY a "aaaa">]>)");
  CHECK(contains(refuse(zipped(entities)), "cannot be read as a workbook"));
}

}  // namespace
}  // namespace stagecoach::test
