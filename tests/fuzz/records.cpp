#include <array>

#include "data/dataset.h"
#include "fuzz/target.h"

using namespace stagecoach;

/// The first byte chooses how the rest is read.
void take_input(std::string_view input, const test::Scratch& scratch) {
  if (input.empty()) return;
  const auto choice = static_cast<unsigned char>(input[0]);
  constexpr std::array kNames{"a.jsonl", "a.json", "a.csv", "a.tsv", "a.txt", "a.npy", "a.bin", "a.parquet"};
  scratch.write("chat_template.jinja",
                "{{ tools | tojson }}{% for m in messages %}<{{ m.role }}>{{ m.reasoning_content }}"
                "{{ m.content }}{{ m.tool_calls }}<end>{% endfor %}{{ '<assistant>' if add_generation_prompt }}");
  DataOptions options{{scratch.write(kNames[choice % 8], input.substr(1))}, scratch.path(), 256, 4};
  options.reading.as_chat = (choice & 8) != 0;
  options.reading.plain_newlines = (choice & 16) != 0;
  if ((choice & 64) != 0) options.reading.prompt_format = "{a}";
  if ((choice & 128) != 0) options.reading.encoding = "UTF-16LE";
  Sample sample;
  open_dataset(options, Threads())->read(0, sample);
}
