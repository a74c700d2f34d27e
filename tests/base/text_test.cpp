#include <doctest/doctest.h>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"
#include "base/strings.h"
#include "base/text_reader.h"
#include "base/units.h"
#include "support/scratch.h"

namespace stagecoach::test {
namespace {

using namespace std::string_literals;

TEST_CASE("text reads the same in every accepted encoding") {
  const Scratch scratch;
  const std::string text = "ab\r\n\xc3\xa9\xf0\x9f\x90\x8e";
  const std::string little = "a\0b\0\r\0\n\0\xe9\0\x3d\xd8\x0e\xdc"s;
  const std::string big = "\0a\0b\0\r\0\n\0\xe9\xd8\x3d\xdc\x0e"s;
  for (const std::string& saved : {text, "\xef\xbb\xbf" + text, "\xff\xfe" + little, "\xfe\xff" + big}) {
    CHECK(read_text(scratch.write("a.txt", saved), kMiB) == text);
  }
  std::string named;
  TextReader(scratch.write("a.txt", big), "UTF-16BE").read(named);
  CHECK(named == text);
}

TEST_CASE("a character that straddles two pieces is read whole") {
  const Scratch scratch;
  for (size_t before = kMiB - 4; before <= kMiB; ++before) {
    const std::string text = std::string(before, 'x') + "\xf0\x9f\x90\x8e";
    CHECK((read_text(scratch.write("a.txt", text), 2 * kMiB) == text));
  }
}

TEST_CASE("another encoding is refused with its line and offset") {
  const Scratch scratch;
  const fs::path path = scratch.write("a.txt", "one\ncaf\xe9 au lait");
  CHECK(contains(message_of<InputError>([&] { read_text(path, kMiB); }), "line 2 (byte offset 7): byte 0xE9"));
  CHECK(contains(message_of<InputError>([&] { read_text(path, 4); }), "over the limit"));
}

TEST_CASE("JSON errors say where, and nesting is limited") {
  CHECK(parse_json(R"({"a": "[[[\"["})", "x")["a"] == "[[[\"[");
  CHECK(contains(message_of<InputError>([] { parse_json("{\"a\": }", "f, line 3"); }), "f, line 3: not valid JSON"));
  CHECK(contains(message_of<InputError>([] { parse_json(std::string(999, '['), "f"); }), "limit of 128"));
}

TEST_CASE("sizes and durations parse as people write them") {
  CHECK(parse_bytes("4GiB") == 4 * kGiB);
  CHECK(parse_bytes("500 MB") == 500'000'000);
  CHECK(parse_bytes("1.5g") == 1536 * kMiB);
  CHECK(parse_duration("1h30m") == 5400);
  CHECK(parse_duration("1-02:00:05") == 93605);
  CHECK(parse_duration("90") == 90);
  for (const char* bad : {"", "-1", "nan", "4 elephants", "1h30", "1e99GiB"}) {
    CHECK_FALSE(parse_bytes(bad));
    CHECK_FALSE(parse_duration(bad));
  }
  CHECK(format_bytes(1536 * kMiB) == "1.50 GiB");
  CHECK(format_count(1'002'003) == "1,002,003");
  CHECK(shell_quote("it's $HOME") == "'it'\\''s $HOME'");
}

}  // namespace
}  // namespace stagecoach::test
