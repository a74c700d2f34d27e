#include "train/answering/answer_file.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"
#include "base/units.h"
#include "text/value_json.h"
#include "train/answering/bulk_job.h"

namespace stagecoach {
namespace {

/// A record's line, up to its answer. A field of its own that is named "output" gives way.
std::string line_start(const Question& question) {
  std::string line = "{";
  for (const auto& [key, value] : question.fields.dict()) {
    std::string name = key.string();
    for (bool taken = name == "output"; taken; taken = !question.fields[name].is_undefined()) {
      name.insert(0, "expected_");
    }
    line += fmt::format("{}: {}, ", to_json(name), to_json(value));
  }
  return line + "\"output\": ";
}

/// Before anything is loaded.
void check_answer_path(const Settings& settings) {
  const fs::path& out = settings.out;
  for (const char* other : {".csv", ".tsv", ".xlsx", ".parquet", ".gz", ".zst"}) {
    if (extension_of(out) == other) {
      throw InputError("--out {} would hold plain JSON Lines. Name it .jsonl.", out.string());
    }
  }
  require_writable(out, "--out");
  if (!settings.resume && fs::is_regular_file(out) && fs::file_size(out) > 0) {
    throw InputError("--out {} is not empty. Add --resume to go on after its last line, or name another file.",
                     out.string());
  }
}

/// Passes over the records that have a whole line in `out`, and removes a last line that a kill cut short.
size_t keep_finished_lines(const fs::path& out, BulkJob& job) {
  size_t lines = 0;
  size_t whole_bytes = 0;
  std::string line;
  const auto refuse = [&] {
    throw InputError("--resume: line {} of {} is not that record of --data. Name another --out.", lines + 1,
                     out.string());
  };
  for_each_piece_of(out, [&](std::span<const std::byte> piece) {
    for (const std::byte byte : piece) {
      line += static_cast<char>(byte);
      if (line.back() != '\n') continue;
      const std::optional<Question> question = job.skip();
      if (!question || !line.starts_with(line_start(*question))) refuse();
      ++lines;
      whole_bytes += line.size();
      line.clear();
    }
  });
  if (line.empty()) return lines;
  const std::optional<Question>& next = job.next();
  const std::string start = next ? line_start(*next) : "\n";
  if (!line.starts_with(start) && !start.starts_with(line)) refuse();
  fs::resize_file(out, whole_bytes);
  return lines;
}

}  // namespace

void answer_file(World& world, const Settings& settings, const CompletionSettings& completion,
                 FunctionRef<void(std::string_view)> print) {
  const Console console(world.is_root());
  const bool to_file = world.is_root() && !settings.out.empty();
  if (to_file) check_answer_path(settings);
  BulkJob job(world, console, settings, false);
  std::optional<File> file = to_file ? std::optional(File::open_to_append(settings.out)) : std::nullopt;
  const bool regular = to_file && fs::is_regular_file(settings.out);
  const std::optional<File> lock = regular ? File::try_lock(settings.out) : std::nullopt;
  if (regular && !lock) throw InputError("--out {} is being written by another job.", settings.out.string());
  if (const size_t kept = regular ? keep_finished_lines(settings.out, job) : 0; kept > 0) {
    console.note(fmt::format("Keeping the {} in {}", plural(kept, "answer"), settings.out.string()));
  }

  size_t cut = 0;
  job.run(console, completion, [&](BulkJob::Questions questions, std::span<const Answer> answers) {
    std::string lines;
    for (size_t index = 0; index < answers.size(); ++index) {
      lines += fmt::format("{}{}}}\n", line_start(questions[index]), dump_json(answers[index].text));
      cut += answers[index].cut ? 1 : 0;
    }
    file ? file->append(lines) : print(lines);
    if (file && regular) file->sync();
  });
  if (cut > 0) {
    console.warn(fmt::format("{} had not ended at --max-tokens {}, or at the model's last position.",
                             plural(cut, "answer"), completion.max_tokens));
  }
  if (to_file) console.note(fmt::format("{} has {}", settings.out.string(), plural(job.outline().records, "answer")));
}

}  // namespace stagecoach
