#pragma once

#include "data/dataset.h"
#include "support/scratch.h"

namespace stagecoach::test {

/// Opens one file as data. The bits of `choice` from the fourth on choose the options.
inline void read_records(const Scratch& scratch, const char* name, std::string_view bytes, unsigned char choice) {
  scratch.write("chat_template.jinja",
                "{{ tools | tojson }}{% for m in messages %}<{{ m.role }}>{{ m.reasoning_content }}"
                "{{ m.content }}{{ m.tool_calls }}<end>{% endfor %}{{ '<assistant>' if add_generation_prompt }}");
  DataOptions options{{scratch.write(name, bytes)}, scratch.path(), 256, 4};
  options.reading.as_chat = (choice & 8) != 0;
  options.reading.plain_newlines = (choice & 16) != 0;
  if ((choice & 32) != 0) options.reading.columns = {{"completion", "a.b.0|b"}};
  if ((choice & 64) != 0) options.reading.prompt_format = "{a}";
  if ((choice & 128) != 0) options.reading.encoding = "UTF-16LE";
  Sample sample;
  open_dataset(options, Threads())->read(0, sample);
}

}  // namespace stagecoach::test
