#include <doctest/doctest.h>

#include "base/text_reader.h"
#include "helpers.h"
#include "text/jinja/template.h"
#include "text/value_json.h"

namespace stagecoach::test {
namespace {

std::string objection(const std::string& source) {
  return message_of<InputError>([&] { jinja::Template(source).render({{"s", "text"}}); });
}

TEST_CASE("templates write what Jinja2 writes") {
  const Value answers = parse_value(read_text(fixture("jinja/answers.json"), kMiB), "answers.json");
  REQUIRE(answers["cases"].list().size() > 20);
  for (const Value& answer : answers["cases"].list()) {
    const std::string& source = answer.list()[0].string();
    INFO(source);
    CHECK(jinja::Template(source).render(answers["variables"].dict()).text == answer.list()[1].string());
  }
}

TEST_CASE("a construct that is lacking, or a fault, is refused with its line") {
  for (const char* source :
       {"{% include 'a.txt' %}", "{% import 'os' as os %}", "{% extends 'a' %}", "{{ s | random }}", "{{ s.encode() }}",
        "{{ open('a') }}", "{{ f(s) }}", "{{ 1 +", "{% endif %}", "{{ 1 + s }}", "{{ gone.key }}", "{{ 1 // 0 }}",
        "{{ s.__class__.__mro__ }}", "{{ raise_exception('no') }}"}) {
    INFO(source);
    CHECK(objection(std::string("a\nb\n") + source).starts_with("line 3: "));
  }
}

TEST_CASE("a template's steps, depth and output are limited") {
  const std::string many = "{% for a in range(99999) %}{% for b in range(99999) %}";
  for (const std::string& source :
       {many + "{% endfor %}{% endfor %}", many + "{{ s * 99 }}{% endfor %}{% endfor %}",
        "{% set n = namespace(s=s) %}" + many + "{% set n.s = n.s + n.s %}{% endfor %}{% endfor %}",
        "{% set n = namespace(s=s) %}" + many + "{% set n.s = [n.s] %}{% endfor %}{% endfor %}",
        std::string("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}"), std::string("{{ s * 99999999999 }}"),
        std::string("{{ range(99999999999) }}"), "{{ " + std::string(9999, '(') + "1" + std::string(9999, ')') + " }}",
        std::string(2 * kMiB, ' ')}) {
    INFO(source.substr(0, 200));
    CHECK(contains(objection(source), "limit"));
  }
}

}  // namespace
}  // namespace stagecoach::test
