// The commands of the released manual, run by a shell in one folder and in the manual's order.

#include <algorithm>
#include <array>

#include "e2e/commands.h"
#include "e2e/saved_run.h"

namespace stagecoach::test {
namespace {

struct ManualRule {
  std::string_view text;
  std::string_view change;
};

/// Each text is replaced in every command.
constexpr auto kManualReplacements = std::to_array<ManualRule>({
    // What a test does not have: other hosts, a pager, and the time for 1,200 steps.
    {"-H big ", "-H localhost "},
    {"-H small ", "-H localhost "},
    {" | man -l -", ""},
    {"step-00001200", "step-00000003"},
    // What the manual leaves for the reader to fill in.
    {"train ... ", "train --model gpt-small --data notes.txt --steps 20000 "},
    {"S|FILE.csv --ranks P --microbatches M [--chunks N]", "interleaved --ranks 2 --microbatches 4 --chunks 3"},
    {"[--csv | --json | --svg FILE]", "--json"},
    {"[--", "--"},
    {" X]", " 2"},
});

/// A command that holds the text gets these options at its end. The last of a repeated option wins.
constexpr auto kManualAdditions = std::to_array<ManualRule>({
    // Sizes. The launch that changes the optimizer is left a step to take.
    {"--steps ", "--steps 3 --batch-size 4 --seq-len 16"},
    {"--change-optimizer", "--steps 4"},
});

/// The options in run.conf, which the manual names but does not show.
constexpr std::string_view kManualConfig =
    "--model gpt-tiny --data notes.txt --steps 2 --batch-size 2 --seq-len 16 "
    "--out mixed --report report.json --trace trace.json --tensorboard board";

/// `lines` over and over, with each '#' replaced by the number of the round.
std::string numbered_rounds(size_t rounds, std::string_view lines) {
  std::string text;
  for (size_t round = 0; round < rounds; ++round) text += replace_all(lines, "#", std::to_string(round));
  return text;
}

/// Puts a model with a chat template and nearly random weights into the hub's cache.
void cache_stand_in(const Scratch& home, std::string_view name, std::string_view config) {
  const Scratch scratch;
  const fs::path folder = scratch.write("start/config.json", config).parent_path();
  fs::copy(fixture("tokenizers/chat"), folder);
  output_of(stagecoach_on(0) + flags("train --from-scratch --steps 1 --batch-size 1 --seq-len 16 --threads 1") +
            Words{"--model", folder, "--data", oracle("text.txt"), "--out", scratch / "run"});
  const std::string entry = "hub/models--" + replace_all(name, "/", "--");
  const std::string commit(40, '0');
  home.write(entry + "/refs/main", commit);
  fs::create_directory(home / entry / "snapshots");
  fs::copy(scratch / "run/model", home / entry / "snapshots" / commit);
}

void write_stand_ins(const Scratch& home) {
  // q8_0 needs widths that 32 divides.
  cache_stand_in(home, "HuggingFaceTB/SmolLM2-135M-Instruct",
                 R"({"model_type": "llama", "vocab_size": 320, "hidden_size": 32, "intermediate_size": 32,
                     "num_hidden_layers": 2, "num_attention_heads": 2, "max_position_embeddings": 256})");
  cache_stand_in(home, "distilbert/distilgpt2",
                 R"({"model_type": "gpt2", "vocab_size": 320, "n_embd": 32, "n_layer": 2, "n_head": 2,
                     "n_positions": 256})");
  home.write("llama-7b/config.json",
             R"({"model_type": "llama", "vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 11008,
                 "num_hidden_layers": 32, "num_attention_heads": 32, "max_position_embeddings": 4096})");

  const std::string text = contents_of(oracle("text.txt"));
  for (const char* name : {"notes.txt", "held-out.txt", ".local/share/doc/stagecoach/docs/data.md"}) {
    home.write(name, text);
  }
  output_of(stagecoach_on(0) + flags("tokenize --model gpt-tiny") +
            Words{"--data", home / "notes.txt", "--out", home / "corpus.bin"});
  // One command holds out 200 records.
  home.write("train.csv", "text,category\n" + numbered_rounds(120, "Is coach # late?,times\nIs seat # free?,seats\n"));
  home.write("test.csv", "text,category,label\n" + numbered_rounds(3, "Has coach # left?,times,times\n"));
  home.write("new.csv", "text\n" + numbered_rounds(3, "Where is coach #?\n"));
  home.write("pairs.jsonl", numbered_rounds(40, R"({"prompt": "Coach #?", "chosen": " Late.", "rejected": " No."})"
                                                "\n"));
  fs::copy(fixture("release-0.1.0/chats.jsonl"), home.path());
  fs::copy(source_path("schedules/examples/late-weights-2x4.csv"), home / "mine.csv");

  std::string config;
  const Words options = flags(kManualConfig);
  for (size_t index = 0; index < options.size(); index += 2) {
    config += options[index].substr(2) + " = " + options[index + 1] + "\n";
  }
  home.write("run.conf", config);
}

/// The fixture's lines, each joined with the indented ones that continue it, and changed by the rules above.
Words manual_lines() {
  std::string text = contents_of(fixture("released-manual/commands.txt"));
  text = replace_all(replace_all(text, "\\\n", ""), "\n ", " ");
  for (const ManualRule& rule : kManualReplacements) {
    INFO(rule.text);
    REQUIRE(contains(text, rule.text));
    text = replace_all(text, rule.text, rule.change);
  }
  Words lines;
  for (const std::string_view line : split(trim(text), '\n')) {
    if (line.starts_with('#')) continue;
    lines.emplace_back(line);
    for (const ManualRule& rule : kManualAdditions) {
      if (contains(line, rule.text)) lines.back().append(" ").append(rule.change);
    }
  }
  return lines;
}

/// The stdout of a script that must succeed, with the `stagecoach` under test and an `mpirun` that starts anywhere.
std::string output_of_script(const Scratch& home, std::string_view script) {
  Words mpirun = mpirun_words();
  std::ranges::transform(mpirun, mpirun.begin(), shell_quote);
  const std::string with_path =
      replace_all(replace_all(script, "build/stagecoach ", "stagecoach "), "stagecoach ", "\"$PROGRAM\" ");
  return output_of({"env", "--chdir", home.path(), "HOME=" + home.path().string(), "HF_HUB_OFFLINE=1",
                    "HF_HUB_CACHE=" + (home / "hub").string(), "PROGRAM=" + stagecoach_on(0).front(), "sh", "-c",
                    "mpirun() { " + join(mpirun, " ") + " \"$@\"; }\n" + with_path});
}

/// The files and folders that a command is told to write. A run's folder comes first.
Words outputs_named_by(const std::string& command) {
  const Words words = flags(replace_all(command, "--config run.conf", kManualConfig));
  Words names;
  // Without --out the release kept nothing. Such a command still works, and now saves under runs/.
  if (contains(command, " train ") && std::ranges::count(words, "--out") == 0) names.emplace_back("runs");
  for (const std::string& option : flags("--out --report --html --trace --svg --tensorboard >")) {
    // The --out of `plan` is that of the run that it plans.
    if (option == "--out" && contains(command, " plan ")) continue;
    const auto found = std::ranges::find(words, option);
    if (found != words.end()) names.push_back(*std::next(found));
  }
  return names;
}

bool holds_bytes(const fs::path& path) {
  if (!fs::is_directory(path)) return fs::exists(path) && !fs::is_empty(path);
  return std::ranges::any_of(names_in(path), [&](const std::string& name) { return holds_bytes(path / name); });
}

void check_manual_command(const Scratch& home, const std::string& variables, const std::string& command) {
  INFO(command);
  const Words outputs = outputs_named_by(command);
  // Many commands write the same names. Only the one that changes the optimizer goes on from what is there.
  const bool goes_on = contains(command, "--change-optimizer");
  const std::string earlier_steps = goes_on ? contents_of(home / "run/metrics.jsonl") : "";
  for (const std::string& name : goes_on ? Words{} : outputs) fs::remove_all(home / name);

  const std::string printed = output_of_script(home, variables + command);
  if (outputs.empty()) CHECK(!trim(printed).empty());
  if (contains(command, "--json")) CHECK(Json::accept(printed));
  for (const std::string& name : outputs) {
    INFO(name);
    REQUIRE(holds_bytes(home / name));
    if (name.ends_with(".json")) CHECK(Json::accept(contents_of(home / name)));
  }
  if (contains(command, " train ")) {
    fs::path folder = home / outputs.front();
    if (outputs.front() == "runs") folder /= names_in(folder).front();
    CHECK(holds_bytes(folder / "model/model.safetensors"));
    const std::string steps = contents_of(folder / "metrics.jsonl");
    CHECK(steps.starts_with(earlier_steps));
    CHECK(steps.size() > earlier_steps.size());
  }
}

}  // namespace

TEST_CASE("the commands of the released manual still work") {
  const Scratch home;
  write_stand_ins(home);
  std::string variables;
  size_t commands = 0;
  for (const std::string& line : manual_lines()) {
    if (contains(line, "stagecoach ")) {
      check_manual_command(home, variables, line);
      ++commands;
    } else {
      variables += line + "\n";
    }
  }
  CHECK(commands == 45);
}

}  // namespace stagecoach::test
