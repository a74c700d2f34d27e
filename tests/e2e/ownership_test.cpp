// We never delete or overwrite what we did not write.

#include <doctest/doctest.h>
#include <fmt/core.h>

#include <csignal>
#include <random>
#include <thread>

#include "base/draft.h"
#include "base/units.h"
#include "e2e/commands.h"
#include "e2e/saved_run.h"

namespace stagecoach::test {
namespace {

/// Files and links of a user's, and what each must hold.
class Belongings {
 public:
  /// Adds one to every folder under `root`, under a name that may resemble ours.
  void scatter(const fs::path& root, std::mt19937& random) {
    const Words names{"notes.txt", "train.jsonl",       "mine.safetensors",  ".hidden", "status.1.partial",
                      ".seen-it",  ".unfinished-notes", ".model.unfinished", "step-1",  "part-mine.safetensors"};
    std::vector<fs::path> folders{root};
    for (fs::recursive_directory_iterator entry(root), end; entry != end; ++entry) {
      if (is_draft(entry->path()) || entry->is_symlink()) {
        entry.disable_recursion_pending();
      } else if (entry->is_directory()) {
        folders.push_back(entry->path());
      }
    }
    std::ranges::sort(folders);
    for (const fs::path& folder : folders) {
      const fs::path path = folder / names[random() % names.size()];
      const size_t kind = random() % 4;
      if (is_there(path)) continue;
      const std::string text = fmt::format("mine {}", held_.size());
      const fs::path file = kind == 0 ? path : outside_ / text / "file";
      make_folder(folder_of(file));
      File::create(file).append(text);
      held_[file] = text;
      if (kind == 0) continue;
      fs::create_symlink(kind == 1 ? file : kind == 2 ? file.parent_path() : "nowhere", path);
      held_[path] = state_of(path);
    }
  }

  void check() const {
    for (const auto& held : held_) {
      INFO(held.first.string());
      REQUIRE(state_of(held.first) == held.second);
    }
  }

  size_t count() const { return held_.size(); }

 private:
  static std::string state_of(const fs::path& path) {
    return fs::is_symlink(path)        ? "-> " + fs::read_symlink(path).string()
           : fs::is_regular_file(path) ? contents_of(path)
                                       : "gone";
  }

  Scratch outside_;
  std::map<fs::path, std::string> held_;
};

bool holds_draft(const fs::path& root) {
  std::error_code changing;
  return std::ranges::any_of(fs::recursive_directory_iterator(root, changing),
                             [](const fs::path& path) { return is_draft(path); });
}

Words export_of(const fs::path& from, const fs::path& out) {
  return stagecoach_on(0) + Words{"export", from, "--out", out};
}

}  // namespace

TEST_CASE("random sequences of train, resume, export and kill leave a user's files and links untouched") {
  const size_t seeds = parse_count(environment("STAGECOACH_TEST_SEEDS").value_or("3")).value_or(0);
  REQUIRE(seeds > 0);
  for (unsigned seed = 0; seed < seeds; ++seed) {
    std::mt19937 random(seed);
    const Scratch site;
    const SavedRun saved(seed % 2 == 0 ? flags("--lora-rank 2") : Words{}, site / "run");
    const Words saving =
        flags("--save-every 1 --keep 1 --tensorboard") + Words{site / "run/model/board", "--html", site / "page.html"};
    saved.launch({0, saving});
    Belongings belongings;
    for (size_t round = 0; round < 12; ++round) {
      belongings.scatter(site.path(), random);
      const size_t action = random() % 5;
      INFO("seed ", seed, ", round ", round, ", action ", action);
      const size_t ranks = random() % 4 == 0 ? 2 : 0;
      const fs::path out = site / fmt::format("exports/{}{}", round, random() % 2 == 0 ? ".gguf" : "");
      if (action < 2) {
        saved.launch({ranks, saving + Words{"--steps", std::to_string(saved.saved_step() + random() % 3)}});
      } else if (action == 2) {
        output_of(export_of(saved.out(), out));
      } else {
        Process job(action == 3 ? saved.command({ranks, saving + endless()}) : export_of(saved.out(), out));
        if (action == 3) job.await_output("saved a snapshot");
        std::this_thread::sleep_for(std::chrono::microseconds(random() % 40'000));
        if (random() % 2 == 0) job.kill_all();
        if (job.running()) kill(job.id(), SIGTERM);
        job.finish();
      }
      belongings.check();
    }
    saved.check_resumes();
    belongings.check();
    CHECK(!holds_draft(saved.out()));
    MESSAGE(belongings.count(), " files and links over ", saved.saved_step(), " steps");
  }
}

TEST_CASE("a resume keeps its own data inside the model's folder, and what the user edited there") {
  const Scratch site;
  const SavedRun saved({}, site / "run");
  saved.launch();
  fs::copy(oracle("text.txt"), site / "run/model/text.txt");
  site.write("run/model/README.md", "My own card.");
  site.write("run/model/config.json", "My own config.");
  Words command = saved.command({0, flags("--steps 4")});
  std::ranges::replace(command, oracle("text.txt"), (site / "run/model/text.txt").string());
  CHECK(contains(run(command).err, "config.json.kept"));
  CHECK(contents_of(site / "run/model/text.txt") == contents_of(oracle("text.txt")));
  CHECK(contents_of(site / "run/model/README.md") == "My own card.");
  CHECK(contents_of(site / "run/model/config.json.kept") == "My own config.");
  CHECK(contains(contents_of(site / "run/model/README.stagecoach.md"), "after step 4"));
  output_of(export_of(site / "run/model", site / "copy"));
}

TEST_CASE("an export fills the folder that it is given: a private one, a link to one, or the current one") {
  const Scratch site;
  const std::string model = oracle("llama/model");
  for (const char* name : {"private", "real", "current"}) fs::create_directory(site / name);
  fs::permissions(site / "private", fs::perms::owner_all);
  fs::create_symlink("real", site / "link");
  output_of(export_of(model, site / "private"));
  output_of(export_of(model, site / "link/"));
  output_of(Words{"env", "--chdir", site / "current"} + export_of(model, "."));
  CHECK(fs::status(site / "private").permissions() == fs::perms::owner_all);
  CHECK(fs::is_symlink(site / "link"));
  for (const char* name : {"private", "real", "current"}) {
    CHECK(names_in(site / name) == Words{".stagecoach-files", "config.json", "model.safetensors"});
  }
  CHECK(names_in(site.path()).size() == 4);
}

TEST_CASE("an export that is interrupted or killed leaves no partial file for good") {
  const Scratch site;
  output_of(stagecoach_on(0) + oracle_training("llama") + flags("--model gpt-small --steps 1 --save-every 0 --out") +
            Words{site / "run"});
  for (const int signal : {SIGINT, SIGKILL}) {
    const Scratch out;
    Process job(export_of(site / "run/model", out / "model.gguf"));
    await("a partial file", [&] {
      kill(job.id(), SIGCONT);
      std::this_thread::sleep_for(std::chrono::microseconds(200));
      kill(job.id(), SIGSTOP);
      return !fs::is_empty(out.path());
    });
    kill(job.id(), signal);
    kill(job.id(), SIGCONT);
    CHECK(job.finish().status == 128 + signal);
    if (signal == SIGINT) CHECK(names_in(out.path()).empty());
    output_of(export_of(site / "run/model", out / "next.gguf"));
    CHECK(names_in(out.path()) == Words{"Modelfile", "next.gguf", "next.md"});
  }
}

TEST_CASE("a report to /dev/stdout is added to the log that stdout goes to") {
  const std::string log =
      output_of(stagecoach_on(0) + oracle_training("llama") + flags("--no-save --report /dev/stdout"));
  CHECK(contains(log, "step 1/3"));
  CHECK(contains(log, "\"weights_hash\""));
}

TEST_CASE("an output that names an input of its command is refused") {
  const Scratch site;
  fs::copy(oracle("llama/model"), site / "base");
  const SavedRun first({"--model", site / "base", "--lora-rank", "2"});
  first.launch();
  const fs::path chats = site.write("chats.bin", "{% for m in messages %}{{ m.content }};{% endfor %}");
  const fs::path system = site.write("system.jsonl", "Be brief.");
  fs::create_hard_link(system, site / "other-name");
  const Words reading{
      "--model", first.out() / "adapter", "--chat-template", chats, "--data", fixture("release-0.1.0/chats.jsonl")};
  const Words training = Words{"train"} + reading;
  for (const Words& command :
       {training + Words{"--html", chats}, training + Words{"--report", site / "base/config.json"},
        Words{"tokenize"} + reading + Words{"--out", chats},
        training + Words{"--system-file", system, "--trace", site / "other-name"},
        Words{"generate", "--resume"} + reading + Words{"--system-file", system, "--out", system}}) {
    const std::string before = contents_of(command.back());
    check_failure(run(stagecoach_on(0) + command), 2, {"would overwrite"});
    CHECK(contents_of(command.back()) == before);
  }
}

}  // namespace stagecoach::test
